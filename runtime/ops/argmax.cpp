#include "kjit/ops/argmax.hpp"

#include "kernels/argmax_params.h"
#include "ops/common.hpp"

namespace kjit::ops {
namespace {

constexpr std::int64_t kMaxSize = std::int64_t{1} << 30U;

/// What the kernel's launch bounds allow.
constexpr std::int64_t kBlocksPerMultiprocessor = 2;

/// A block reads this much in one round trip, which is less time than the blocks of a cluster take to meet.
constexpr std::int64_t kRoundBytes =
    std::int64_t{kernels::kArgmaxBlock} * kernels::kArgmaxLoads * kernels::kWidestAccess;

/// The most blocks that can share each row while all rows run at once.
std::int64_t blocks_per_row(const Kernel& kernel, Launch launch, std::int64_t rows, std::int64_t row_bytes) {
  for (std::int64_t blocks = kernels::kMaxArgmaxCluster; blocks > 1 && row_bytes > kRoundBytes; blocks /= 2) {
    launch.cluster = blocks;
    const bool fits = rows * blocks <= kBlocksPerMultiprocessor * kernel.gpu().multiprocessors;
    if (fits && rows <= kernel.max_clusters(launch)) return blocks;
  }
  return 1;
}

/// A server samples from fp32 logits.
void plan(const Model& model, Needs& needs) {
  if (model.generates.value) needs.add("dtype=fp32", {model.generates.from});
}

}  // namespace

const Template& argmax_template() {
  static const Template* const kTemplate = immortal({
      .name = "argmax",
      .entries = {"kjit::kernels::argmax<{dtype}>"},
      .params = {dtype("dtype").one_of({fp32, fp16, bf16}).defaults_to(fp32)},
      .summary = "The position of each row's greatest logit",
      .common = {"dtype=fp32,bf16,fp16"},
  });
  return *kTemplate;
}

Support can_use_argmax(Runtime& runtime, const ArgmaxKey& key, std::optional<Target> target) {
  return runtime.can_use(argmax_template()(key.dtype), target);
}

void argmax(Runtime& runtime, const ArgmaxArgs& args, Stream stream) {
  Matcher match("argmax");
  Extent rows;
  Extent width;
  match("logits", args.logits).shape({rows, width}).dtype({fp32, fp16, bf16}).dense_last();
  const kernels::ArgmaxParams params{.logits = static_cast<const char*>(args.logits.data),
                                     .stride = args.logits.stride_bytes(0),
                                     .out = index_output(match, "out", args.out, rows),
                                     .width = static_cast<u32>(width.size)};
  if (width.size < 1 || width.size > kMaxSize || rows.size > kMaxSize) {
    match.fail(text("logits has shape [{}, {}], expected a width of at least 1, and no size above 2^30", rows.size,
                    width.size));
  }
  if (rows.size == 0) return;

  const Kernel kernel = runtime.kernel(argmax_template()(args.logits.dtype), match.device());
  Launch launch{.block = kernels::kArgmaxBlock, .shared_bytes = sizeof(kernels::ArgmaxShared), .stream = stream};
  launch.cluster = blocks_per_row(kernel, launch, rows.size, width.size * size_of(args.logits.dtype));
  launch.grid = rows.size * launch.cluster.x;
  kernel.launch(launch, params);
}

Op argmax_op() {
  using A = ArgmaxArgs;
  const Function apply = call<A, argmax>(
      "argmax", "The position of each row's greatest value, and the lowest among equals. NaN is passed over.",
      {in<&A::logits>("logits", "fp32, fp16 or bf16 `[rows, width]`."),
       out<&A::out>("out", "int32 or int64 `[rows]`.").or_new("logits.shape[:1]", "int64")});
  const Function can_use = query<ArgmaxKey, can_use_argmax>("can_use_argmax", "Whether `argmax` takes this dtype.",
                                                            {in<&ArgmaxKey::dtype>("dtype")});
  return {argmax_template, {apply, can_use}, plan};
}

}  // namespace kjit::ops
