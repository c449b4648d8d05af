#include "kjit/ops/rmsnorm.hpp"

#include "kernels/rmsnorm_params.h"
#include "ops/common.hpp"

namespace kjit::ops {
namespace {

enum Entry : std::uint8_t { kSmallBatch, kLargeBatch, kTwoRounds, kUnaligned };

constexpr std::int64_t kMaxWidth = std::int64_t{1} << 24U;
constexpr std::int64_t kMaxRows = INT32_MAX;

/// Up to this many chains for each multiprocessor, a call is one short wave, and a chain for each thread ends it
/// soonest.
constexpr std::int64_t kOneWaveChains = 1024;

/// Narrow rows share a block up to this size, since a multiprocessor holds only so many blocks.
constexpr std::int64_t kLeastBlock = 128;

Entry entry_for(const kernels::RmsnormParams& params, bool is_aligned, const Gpu& gpu) {
  const std::int64_t rounds = ceil_div(params.width, std::int64_t{kernels::kNormChunk} * kernels::kMaxNormChains);
  if (!is_aligned || rounds > 2) return kUnaligned;
  if (rounds == 2) return kTwoRounds;
  const std::int64_t chains = std::int64_t{params.rows} * params.groups * kWarpSize;
  return params.groups > 1 && chains > kOneWaveChains * gpu.multiprocessors ? kLargeBatch : kSmallBatch;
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
  match("x", args.x).dtype({fp16, bf16});
  const bool has_heads = args.x.rank > 2;
  Extent tokens;
  Extent heads{has_heads ? -1 : 1};
  Extent width;
  Alignment alignment;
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
  params.out = rows_of("out", args.out, true);
  if (args.residual) params.residual = rows_of("residual", *args.residual, true);
  if (args.norm != Norm::kRms && args.norm != Norm::kGemma)
    match.fail(text("norm is {}, expected rms or gemma", word_of(args.norm)));
  params.eps = checked_eps(match, args.eps);
  if (width.size > kMaxWidth) match.fail(text("x has width {}, expected at most 2^24", width.size));
  if (args.x.empty()) return;
  if (tokens.size > kMaxRows / heads.size) match.fail("x has 2^31 rows or more; split the batch");
  if (params.residual.data == params.out.data) match.fail("out is the residual, expected another tensor");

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

  const Kernel kernel = runtime.kernel(rmsnorm_template()(args.x.dtype), match.device());
  const Entry entry = entry_for(params, alignment.bytes() == kernels::kWidestAccess, kernel.gpu());
  const std::int64_t threads =
      kWarpSize * (entry == kLargeBatch ? ceil_div(params.groups, kernels::kBatchChains) : params.groups);
  const std::int64_t block_rows = threads < kLeastBlock ? kLeastBlock / threads : 1;
  kernel.entry(entry).launch({.grid = ceil_div(params.rows, block_rows),
                              .block = {threads, block_rows},
                              .shared_bytes = static_cast<std::size_t>(block_rows) * kWarpSize * sizeof(float),
                              .stream = stream},
                             params);
}

Op rmsnorm_op() {
  using A = RmsnormArgs;
  const Function apply = call<A, rmsnorm>(
      "rmsnorm", "Sets `out = x * rsqrt(mean(x * x) + eps) * weight`, over the last dimension.",
      {in<&A::x>("x", "fp16 or bf16, `[rows, width]` or `[tokens, heads, width]`."), in<&A::weight>("weight"),
       out<&A::out>("out", "Shaped like x. It may be x.").or_new("x.shape"),
       out<&A::residual>("residual", "If given, x is added to it in place, and the sum is normalized."),
       in<&A::norm>("norm", R"("gemma" has a gain of `1 + weight`. It can't be "none".)"), in<&A::eps>("eps")});
  const Function can_use = query<RmsnormKey, can_use_rmsnorm>("can_use_rmsnorm", "Whether `rmsnorm` takes this dtype.",
                                                              {in<&RmsnormKey::dtype>("dtype")});
  return {rmsnorm_template, {apply, can_use}, plan_dtype};
}

}  // namespace kjit::ops
