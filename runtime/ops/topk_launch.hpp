#pragma once

#include "kernels/topk/params.h"
#include "kjit/runtime.hpp"

namespace kjit::ops {

/// Chooses the grid, fills in the params that follow from it, and launches. It goes by shapes alone, since lengths
/// change under graph replay.
void launch_topk(const Kernel& kernel, kernels::TopkParams& params, DType dtype, Stream stream);

}  // namespace kjit::ops
