// For the SGLang plugin alone.

#include "kernels/clamp_position_params.h"
#include "ops/plugin.hpp"

namespace kjit::ops {
namespace {

struct Args {
  Tensor seq_lens;
  Tensor out;
};

const Template& kernel() {
  static const Template* const kTemplate = immortal({
      .name = "clamp_position",
      .entries = {"kjit::kernels::clamp_position<kjit::kernels::kClampBlock>"},
      .summary = "For SGLang: the position of each sequence's last token",
      .common = {""},
  });
  return *kTemplate;
}

void run(Runtime& runtime, const Args& args, Stream stream) {
  Matcher match("clamp_position");
  Extent count;
  const kernels::ClampPositionParams params{index_list(match, "seq_lens", args.seq_lens, count),
                                            index_output(match, "out", args.out, count), count.size};
  if (count.size == 0) return;
  runtime.kernel(kernel()(), match.device())
      .launch({.grid = ceil_div(count.size, kernels::kClampBlock), .block = kernels::kClampBlock, .stream = stream},
              params);
}

}  // namespace

Op clamp_position_op() {
  const Function apply =
      call<Args, run>("clamp_position", "Sets `out = max(seq_lens - 1, 0)`. Each is int32 or int64.",
                      {in<&Args::seq_lens>("seq_lens"), out<&Args::out>("out").or_new("seq_lens.shape", "int64")});
  return plugin_op<kernel>(apply, "can_use_clamp_position");
}

}  // namespace kjit::ops
