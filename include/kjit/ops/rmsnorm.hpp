#pragma once

#include <optional>

#include "kjit/export.h"
#include "kjit/ops/options.hpp"
#include "kjit/runtime.hpp"
#include "kjit/tensor.hpp"

namespace kjit::ops {

struct RmsnormArgs {
  Tensor x;       ///< fp16 or bf16, `[rows, width]` or `[tokens, heads, width]`.
  Tensor weight;  ///< `[width]`.
  Tensor out;     ///< Shaped like x. It may be x.
  /// Shaped like x. If given, x is added to it in place, and the sum is what is normalized, before it is rounded.
  std::optional<Tensor> residual{};
  Norm norm = Norm::kRms;  ///< Or Norm::kGemma.
  float eps = 1e-6F;
};

struct RmsnormKey {
  DType dtype = bf16;
};

/// `out = x * rsqrt(mean(x * x) + eps) * weight`, over the last dimension.
KJIT_API void rmsnorm(Runtime& runtime, const RmsnormArgs& args, Stream stream);

KJIT_API Support can_use_rmsnorm(Runtime& runtime, const RmsnormKey& key, std::optional<Target> target = {});

/// Parameters: dtype, pdl.
KJIT_API const Template& rmsnorm_template();

}  // namespace kjit::ops
