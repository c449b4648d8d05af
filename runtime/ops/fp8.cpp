#include "ops/fp8.hpp"

#include <bit>

namespace kjit::ops {
namespace {

enum Entry : std::uint8_t { kSmallBatch, kLargeBatch, kSorted, kStrided, kUnaligned };

constexpr std::int64_t kLeastGroup = 16;
constexpr std::int64_t kMaxGroup = 256;
constexpr std::int64_t kMaxWidth = std::int64_t{1} << 24U;
constexpr std::int64_t kMaxPieces = INT32_MAX;  ///< Of the smallest size. They are numbered in 32 bits.
constexpr std::int64_t kMaxMatrices = 65535;    ///< A grid's height.

/// Threads for each multiprocessor: the most that it holds at once, the most in a batch that takes small pieces, and
/// the most in one that takes small blocks, which spread it over more multiprocessors.
constexpr std::int64_t kWaveThreads = 2048;
constexpr std::int64_t kSmallPieceThreads = 1024;
constexpr std::int64_t kSmallBlockThreads = 256;

constexpr std::int64_t kSmallBlock = 128;

std::vector<std::string> entries(const char* source) {
  const std::string key = text("{{dtype}}, {{group_size}}, kjit::kernels::{}", source);
  return {text("kjit::kernels::quantize_dense<{}, true>", key), text("kjit::kernels::quantize_dense<{}, false>", key),
          text("kjit::kernels::quantize_sorted<{}>", key), text("kjit::kernels::quantize_strided<{}, true>", key),
          text("kjit::kernels::quantize_strided<{}, false>", key)};
}

std::int64_t matrices_of(const Tensor& x) { return x.rank == 3 ? x.shape[0] : 1; }

kernels::FilteredQuantizeParams row_filter(Matcher& match, const SiluAndMulFp8Args& args) {
  const std::int64_t rows = args.x.shape[args.x.rank - 2];
  kernels::FilteredQuantizeParams params{};
  params.rows = static_cast<u32>(rows);
  params.x_row_stride = args.x.stride_bytes(args.x.rank - 2);
  params.round_activation = args.round_activation;
  if (args.x.rank == 3) {
    params.x_stride = args.x.stride_bytes(0);
    params.q_stride = args.q.stride_bytes(0);
    params.scales_stride = args.scales.stride_bytes(0);
  }
  if (args.row_counts) {
    Extent matrices{matrices_of(args.x), "x"};
    params.row_counts = index_list(match, "row_counts", *args.row_counts, matrices);
  }
  if (args.sorted) {
    Extent ids;
    match("sorted", *args.sorted).shape({ids}).dtype({int32}).dense_last();
    if (args.x.rank == 3) match.fail("sorted is given, which needs x to be a matrix");
    if (ids.size < rows) match.fail(text("sorted has {} elements, expected at least x's {} rows", ids.size, rows));
    if (args.assignments < (rows > 0 ? 1 : 0) || args.assignments > INT32_MAX)
      match.fail(text("assignments is {}, expected the size of the ids that were sorted", args.assignments));
    params.sorted = static_cast<const i32*>(args.sorted->data);
    params.assignments = static_cast<u32>(args.assignments);
  }
  return params;
}

Entry entry_for(const SiluAndMulFp8Args& args, bool is_small) {
  const auto has_gaps = [](const Tensor& matrix) {
    return matrix.shape[0] > 1 && matrix.strides[0] != matrix.shape[1];
  };
  Alignment alignment;
  alignment.add(args.x);
  alignment.add(args.q);
  if (alignment.bytes() != kernels::kWidestAccess) return kUnaligned;
  if (args.x.rank == 3 || has_gaps(args.x) || has_gaps(args.q) || args.round_activation) return kStrided;
  if (args.row_counts || args.sorted) return args.row_counts && args.sorted ? kSorted : kStrided;
  return is_small ? kSmallBatch : kLargeBatch;
}

/// `threads` are for each multiprocessor.
std::int64_t block_for(Entry entry, std::int64_t threads) {
  if (threads <= kSmallBlockThreads) return kSmallBlock;
  return entry == kSorted && threads > kWaveThreads ? kernels::kMaxSortedBlock : kernels::kMaxFp8Block;
}

/// `parts` is how many times wider a row of x is than one of q.
void quantize(Runtime& runtime, const Template& op, u32 parts, const SiluAndMulFp8Args& args, Stream stream) {
  Matcher match(op.name().c_str());
  const Tensor& x = args.x;
  const Match matched = match("x", x);
  (x.rank > 2 ? matched.shape({kAnySize, kAnySize, kAnySize}) : matched.shape({kAnySize, kAnySize}))
      .dtype({fp16, bf16})
      .dense_last();
  const std::int64_t rows = x.shape[x.rank - 2];
  if (x.shape[x.rank - 1] % parts != 0) match.fail(text("x has width {}, expected an even one", x.shape[x.rank - 1]));
  Extent width{x.shape[x.rank - 1] / parts, parts == 1 ? "x" : "half of x"};
  const Fp8Output out = fp8_output(match, x, width, args.q, args.scales, args.power_of_two, args.nan_as);
  kernels::FilteredQuantizeParams params = row_filter(match, args);
  if (x.empty()) return;
  const u32 small_piece = kernels::small_piece(static_cast<u32>(out.group_size));
  const std::int64_t matrices = matrices_of(x);
  if (rows > kMaxPieces / (width.size / small_piece) || matrices > kMaxMatrices) {
    match.fail(text("q has {} matrices of {} rows of {} elements, which is too many for one call; split the batch",
                    matrices, rows, width.size));
  }

  const Kernel kernel = runtime.kernel(op(out.group_size, x.dtype), match.device());
  const std::int64_t multiprocessors = kernel.gpu().multiprocessors;
  const Entry entry = entry_for(args, rows * width.size / small_piece <= kSmallPieceThreads * multiprocessors);
  const std::int64_t row_pieces =
      width.size / (entry == kSmallBatch || entry == kUnaligned ? small_piece : kernels::large_piece(parts));
  const std::int64_t pieces = rows * row_pieces;
  const std::int64_t block = block_for(entry, ceil_div(matrices * pieces, multiprocessors));
  params.matrix = {.x = static_cast<const char*>(x.data),
                   .per_row = kernels::Divisor::of(static_cast<u32>(row_pieces)),
                   .row_pieces = static_cast<u32>(row_pieces),
                   .pieces = static_cast<u32>(pieces),
                   .out = out.rows};
  Launch launch{.grid = {ceil_div(pieces, block), matrices}, .block = block, .stream = stream};
  if (entry <= kLargeBatch) return kernel.entry(entry).launch(launch, params.matrix);
  // More blocks than one wave would mostly find nothing to do.
  const std::int64_t wave = kWaveThreads / block * multiprocessors;
  if (entry != kSorted && args.row_counts) launch.grid.x = std::min(launch.grid.x, ceil_div(wave, matrices));
  kernel.entry(entry).launch(launch, params);
}

template <class A>
std::vector<Field> fields(const char* x_doc, const char* q_shape) {
  return {
      in<&A::x>("x", x_doc),
      q_field<A>(q_shape),
      scales_field<A>(),
      in<&A::row_counts>("row_counts", "One for each matrix of x. Rows from this count on are left unwritten."),
      in<&A::sorted>("sorted", "`moe_align`'s. Rows whose element is not in `[0, assignments)` are left unwritten."),
      in<&A::assignments>("assignments"),
      in<&A::power_of_two>("power_of_two", kPowerOfTwoDoc),
      in<&A::nan_as>("nan_as", kNanAsDoc)};
}

}  // namespace

Fp8Output fp8_output(Matcher& match, const Tensor& x, Extent& width, const Tensor& q, const Tensor& scales,
                     bool power_of_two, NanAs nan_as) {
  const std::size_t last = x.rank - 1;
  Extent matrices{matrices_of(x), "x"};
  Extent rows{x.shape[last - 1], "x"};
  const auto like_x = [&](const char* name, const Tensor& tensor, Dim columns) {
    const Match matched = match(name, tensor);
    return Match(x.rank == 3 ? matched.shape({matrices, rows, columns}) : matched.shape({rows, columns}));
  };
  like_x("q", q, width).dtype({fp8_e4m3, uint8}).dense_last().writable();
  like_x("scales", scales, kAnySize).dtype({fp32}).writable();
  if (word_of(nan_as) == kUnknownWord) match.fail("nan_as is not one of NanAs's values");
  if (width.size > kMaxWidth) match.fail(text("q has width {}, expected at most 2^24", width.size));

  const std::int64_t groups = scales.shape[last];
  const std::int64_t group_size = groups > 0 ? width.size / groups : 0;
  const bool is_allowed =
      group_size >= kLeastGroup && group_size <= kMaxGroup && std::has_single_bit(static_cast<u64>(group_size));
  if (groups * group_size != width.size || (groups > 0 && !is_allowed)) {
    match.fail(text("scales has {} groups for rows of {} elements, expected groups of 16, 32, 64, 128 or 256", groups,
                    width.size));
  }
  if (!q.empty() && (q.data == x.data || scales.data == x.data || scales.data == q.data))
    match.fail("two of x, q and scales start at one address, expected three tensors apart");

  constexpr std::array<u8, 3> kNanFlips{0, 0x7F ^ 0x7E, 0x7F ^ 0xFE};
  return {{.q = static_cast<char*>(q.data),
           .q_stride = q.stride_bytes(last - 1),
           .scales = static_cast<char*>(scales.data),
           .scales_stride = scales.stride_bytes(last - 1),
           .group_stride = scales.stride_bytes(last),
           .power_of_two = power_of_two,
           .nan_flip = kNanFlips.at(static_cast<std::size_t>(nan_as))},
          group_size};
}

const Template* fp8_template(const char* name, std::vector<std::string> entries, const char* summary) {
  return immortal({
      .name = name,
      .entries = std::move(entries),
      .params = {integer("group_size").one_of({16, 32, 64, 128, 256}).defaults_to(Fp8Key().group_size), half_dtype()},
      .options = {"--ftz=true"},
      .summary = summary,
      .common = {"group_size=128 dtype=bf16"},
  });
}

void plan_fp8(const Model& model, Needs& needs) {
  if (!model.fp8_group) return;
  needs.add(text("group_size={} dtype={}", model.fp8_group->value, name_of(model.dtype.value)),
            {model.fp8_group->from, model.dtype.from});
}

const Template& quantize_fp8_template() {
  static const Template* const kTemplate =
      fp8_template("quantize_fp8", entries("Unchanged"), "Rows as fp8, with a scale for each group of elements");
  return *kTemplate;
}

const Template& silu_and_mul_fp8_template() {
  static const Template* const kTemplate =
      fp8_template("silu_and_mul_fp8", entries("SiluAndMul"), "act_and_mul with SiLU, and quantize_fp8, in one launch");
  return *kTemplate;
}

Support can_use_quantize_fp8(Runtime& runtime, const Fp8Key& key, std::optional<Target> target) {
  return runtime.can_use(quantize_fp8_template()(key.group_size, key.dtype), target);
}

Support can_use_silu_and_mul_fp8(Runtime& runtime, const Fp8Key& key, std::optional<Target> target) {
  return runtime.can_use(silu_and_mul_fp8_template()(key.group_size, key.dtype), target);
}

void quantize_fp8(Runtime& runtime, const QuantizeFp8Args& args, Stream stream) {
  const auto& [x, q, scales, row_counts, sorted, assignments, power_of_two, nan_as] = args;
  quantize(runtime, quantize_fp8_template(), 1, {x, q, scales, row_counts, sorted, assignments, power_of_two, nan_as},
           stream);
}

void silu_and_mul_fp8(Runtime& runtime, const SiluAndMulFp8Args& args, Stream stream) {
  quantize(runtime, silu_and_mul_fp8_template(), 2, args, stream);
}

Op quantize_fp8_op() {
  const Function apply = call<QuantizeFp8Args, quantize_fp8>(
      "quantize_fp8", "Gives each group of a row the scale `max(abs(x), 1e-10) / 448`, and sets `q = x / scale`.",
      fields<QuantizeFp8Args>("fp16 or bf16, `[rows, width]` or `[experts, rows, width]`.", "x.shape"));
  const Function can_use =
      fp8_query<can_use_quantize_fp8>("can_use_quantize_fp8", "Whether `quantize_fp8` takes these groups.");
  return {quantize_fp8_template, {apply, can_use}, plan_fp8};
}

Op silu_and_mul_fp8_op() {
  using A = SiluAndMulFp8Args;
  std::vector<Field> all = fields<A>("fp16 or bf16, `[rows, 2 * width]` or `[experts, rows, 2 * width]`.",
                                     "(*x.shape[:-1], x.shape[-1] // 2)");
  all.push_back(in<&A::round_activation>("round_activation", "Rounds SiLU to x's dtype before the product."));
  const Function apply = call<A, silu_and_mul_fp8>(
      "silu_and_mul_fp8", "`act_and_mul` with SiLU and then `quantize_fp8`, in one launch.", std::move(all));
  const Function can_use =
      fp8_query<can_use_silu_and_mul_fp8>("can_use_silu_and_mul_fp8", "Whether `silu_and_mul_fp8` takes these groups.");
  return {silu_and_mul_fp8_template, {apply, can_use}, plan_fp8};
}

}  // namespace kjit::ops
