#include "kjit/ops/rmsnorm.hpp"

#include "ops/fp8.hpp"

namespace kjit::ops {
namespace {

enum Entry : std::uint8_t { kSmallBatch, kLargeBatch, kTwoRounds, kUnaligned };

constexpr std::int64_t kMaxWidth = std::int64_t{1} << 24U;
constexpr std::int64_t kMaxRows = INT32_MAX;

/// Up to this many chains for each multiprocessor, a call is one short wave, and a chain for each thread ends it
/// soonest.
constexpr std::int64_t kOneWaveChains = 1024;
/// With fp8 outputs a thread has more registers, so a multiprocessor holds fewer chains beside the next kernel's.
constexpr std::int64_t kOneWaveFp8Chains = 512;

/// Narrow rows share a block up to this size, since a multiprocessor holds only so many blocks.
constexpr std::int64_t kLeastBlock = 128;

constexpr const char* kResidualDoc = "If given, x is added to it in place, and the sum is normalized.";
constexpr const char* kNormDoc = R"("gemma" has a gain of `1 + weight`. It can't be "none".)";

struct Geometry {
  Entry entry = kSmallBatch;
  Launch launch;
};

/// Both templates have the same entry points.
Geometry geometry(const kernels::RmsnormParams& params, const Alignment& alignment, std::int64_t wave_chains,
                  Stream stream) {
  const std::int64_t rounds = ceil_div(params.width, std::int64_t{kernels::kNormChunk} * kernels::kMaxNormChains);
  const std::int64_t chains = std::int64_t{params.rows} * params.groups * kWarpSize;
  Entry entry = params.groups > 1 && chains > wave_chains ? kLargeBatch : kSmallBatch;
  if (rounds == 2) entry = kTwoRounds;
  if (rounds > 2 || alignment.bytes() != kernels::kWidestAccess) entry = kUnaligned;
  const std::int64_t threads =
      kWarpSize * (entry == kLargeBatch ? ceil_div(params.groups, kernels::kBatchChains) : params.groups);
  const std::int64_t block_rows = threads < kLeastBlock ? kLeastBlock / threads : 1;
  return {entry,
          {.grid = ceil_div(params.rows, block_rows),
           .block = {threads, block_rows},
           .shared_bytes = static_cast<std::size_t>(block_rows) * kWarpSize * sizeof(float),
           .stream = stream}};
}

/// For either op's arguments. An empty batch has no rows.
template <class Args>
kernels::RmsnormParams checked(Matcher& match, const Args& args, const Tensor* out, Alignment& alignment) {
  match("x", args.x).dtype({fp16, bf16});
  const bool has_heads = args.x.rank > 2;
  Extent tokens;
  Extent heads{has_heads ? -1 : 1};
  Extent width;
  const auto rows_of = [&](const char* name, const Tensor& tensor, bool is_written) -> kernels::NormRows {
    const Match matched = match(name, tensor);
    (has_heads ? matched.shape({tokens, heads, width}) : matched.shape({tokens, width}))
        .dtype_of("x", args.x)
        .dense_last();
    if (is_written) matched.writable();
    alignment.add(tensor);
    return {static_cast<char*>(tensor.data), tensor.stride_bytes(0), has_heads ? tensor.stride_bytes(1) : 0};
  };
  kernels::RmsnormParams params{};
  params.x = rows_of("x", args.x, false);
  match("weight", args.weight).shape({width}).dtype_of("x", args.x).dense_last();
  if (out != nullptr) params.out = rows_of("out", *out, true);
  if (args.residual) params.residual = rows_of("residual", *args.residual, true);
  if (args.norm != Norm::kRms && args.norm != Norm::kGemma)
    match.fail(text("norm is {}, expected rms or gemma", word_of(args.norm)));
  params.eps = checked_eps(match, args.eps);
  if (width.size > kMaxWidth) match.fail(text("x has width {}, expected at most 2^24", width.size));
  if (args.x.empty()) return params;
  if (tokens.size > kMaxRows / heads.size) match.fail("x has 2^31 rows or more; split the batch");
  if (args.residual && params.residual.data == params.out.data)
    match.fail("out is the residual, expected another tensor");

  alignment.add(args.weight);
  alignment.add(width.size * size_of(args.x.dtype));
  params.weight = static_cast<const char*>(args.weight.data);
  params.heads = static_cast<u32>(heads.size);
  params.per_token = has_heads ? kernels::Divisor::of(params.heads) : kernels::Divisor::of(1);
  params.rows = static_cast<u32>(tokens.size * heads.size);
  params.width = static_cast<u32>(width.size);
  const std::int64_t chains =
      std::min<std::int64_t>(ceil_div(width.size, kernels::kNormChunk), kernels::kMaxNormChains);
  params.groups = static_cast<u32>(ceil_div(chains, kWarpSize));
  params.gain_offset = args.norm == Norm::kGemma ? 1 : 0;
  return params;
}

}  // namespace

const Template& rmsnorm_template() {
  static const Template* const kTemplate = immortal({
      .name = "rmsnorm",
      .entries = {"kjit::kernels::rmsnorm<{dtype}, 1, 1>",
                  "kjit::kernels::rmsnorm<{dtype}, kjit::kernels::kBatchChains, 1>",
                  "kjit::kernels::rmsnorm<{dtype}, 1, 2>", "kjit::kernels::rmsnorm_unaligned<{dtype}>"},
      .params = {half_dtype()},
      .options = {"--ftz=true"},
      .summary = "RMSNorm of each row, alone or after the residual add, in Llama's or Gemma's form",
      .common = {"dtype=bf16,fp16"},
  });
  return *kTemplate;
}

Support can_use_rmsnorm(Runtime& runtime, const RmsnormKey& key, std::optional<Target> target) {
  return runtime.can_use(rmsnorm_template()(key.dtype), target);
}

void rmsnorm(Runtime& runtime, const RmsnormArgs& args, Stream stream) {
  Matcher match("rmsnorm");
  Alignment alignment;
  const kernels::RmsnormParams params = checked(match, args, &args.out, alignment);
  if (params.rows == 0) return;
  const Kernel kernel = runtime.kernel(rmsnorm_template()(args.x.dtype), match.device());
  const auto [entry, launch] = geometry(params, alignment, kOneWaveChains * kernel.gpu().multiprocessors, stream);
  kernel.entry(entry).launch(launch, params);
}

Op rmsnorm_op() {
  using A = RmsnormArgs;
  const Function apply = call<A, rmsnorm>(
      "rmsnorm", "Sets `out = x * rsqrt(mean(x * x) + eps) * weight`, over the last dimension.",
      {in<&A::x>("x", "fp16 or bf16, `[rows, width]` or `[tokens, heads, width]`."), in<&A::weight>("weight"),
       out<&A::out>("out", "Shaped like x. It may be x.").or_new("x.shape"),
       out<&A::residual>("residual", kResidualDoc), in<&A::norm>("norm", kNormDoc), in<&A::eps>("eps")});
  const Function can_use = query<RmsnormKey, can_use_rmsnorm>("can_use_rmsnorm", "Whether `rmsnorm` takes this dtype.",
                                                              {in<&RmsnormKey::dtype>("dtype")});
  return {rmsnorm_template, {apply, can_use}, plan_dtype};
}

const Template& rmsnorm_fp8_template() {
  static const Template* const kTemplate =
      fp8_template("rmsnorm_fp8",
                   {"kjit::kernels::rmsnorm_fp8<{dtype}, {group_size}, 1, 1>",
                    "kjit::kernels::rmsnorm_fp8<{dtype}, {group_size}, kjit::kernels::kBatchChains, 1>",
                    "kjit::kernels::rmsnorm_fp8<{dtype}, {group_size}, 1, 2>",
                    "kjit::kernels::rmsnorm_fp8_unaligned<{dtype}, {group_size}>"},
                   "rmsnorm and quantize_fp8 in one launch");
  return *kTemplate;
}

Support can_use_rmsnorm_fp8(Runtime& runtime, const Fp8Key& key, std::optional<Target> target) {
  return runtime.can_use(rmsnorm_fp8_template()(key.group_size, key.dtype), target);
}

void rmsnorm_fp8(Runtime& runtime, const RmsnormFp8Args& args, Stream stream) {
  Matcher match("rmsnorm_fp8");
  Extent width;
  match("x", args.x).shape({kAnySize, width});
  Alignment alignment;
  const kernels::RmsnormParams norm = checked(match, args, args.out ? &*args.out : nullptr, alignment);
  const Fp8Output out = fp8_output(match, args.x, width, args.q, args.scales, args.power_of_two, args.nan_as);
  if (norm.rows == 0) return;
  alignment.add(args.q);
  const Kernel kernel = runtime.kernel(rmsnorm_fp8_template()(out.group_size, args.x.dtype), match.device());
  const std::int64_t multiprocessors = kernel.gpu().multiprocessors;
  const auto [entry, launch] = geometry(norm, alignment, kOneWaveFp8Chains * multiprocessors, stream);
  const std::int64_t first_wave = kernels::kMaxNormChains / (launch.block.x * launch.block.y) * multiprocessors;
  kernel.entry(entry).launch(launch, kernels::RmsnormFp8Params{norm, out.rows, static_cast<u32>(first_wave)});
}

Op rmsnorm_fp8_op() {
  using A = RmsnormFp8Args;
  const Function apply = call<A, rmsnorm_fp8>(
      "rmsnorm_fp8", "`rmsnorm` and then `quantize_fp8`, in one launch.",
      {in<&A::x>("x", "fp16 or bf16 `[rows, width]`."), in<&A::weight>("weight"), q_field<A>(), scales_field<A>(),
       out<&A::residual>("residual", kResidualDoc),
       out<&A::out>("out", "If given, it gets the 16-bit result too. It may be x."), in<&A::norm>("norm", kNormDoc),
       in<&A::eps>("eps"), in<&A::power_of_two>("power_of_two", kPowerOfTwoDoc), in<&A::nan_as>("nan_as", kNanAsDoc)});
  const Function can_use =
      fp8_query<can_use_rmsnorm_fp8>("can_use_rmsnorm_fp8", "Whether `rmsnorm_fp8` takes these groups.");
  return {rmsnorm_fp8_template, {apply, can_use}, plan_fp8};
}

}  // namespace kjit::ops
