#pragma once

#include <cstdint>
#include <optional>

#include "kjit/export.h"
#include "kjit/ops/options.hpp"
#include "kjit/runtime.hpp"
#include "kjit/tensor.hpp"

namespace kjit::ops {

/// The tensors are as for `qknorm_rope`.
struct QknormArgs {
  Tensor q;
  Tensor k{};
  Tensor q_weight;
  Tensor k_weight{};
  Norm norm = Norm::kRms;  ///< Or Norm::kGemma.
  float eps = 1e-6F;
  Arithmetic arithmetic = Arithmetic::kKjit;
};

struct QknormKey {
  std::int64_t head_dim = 0;
  DType dtype = bf16;
  Norm norm = Norm::kRms;
  Arithmetic arithmetic = Arithmetic::kKjit;
};

/// RMSNorm on each head of q and k, in place.
KJIT_API void qknorm(Runtime& runtime, const QknormArgs& args, Stream stream);

KJIT_API Support can_use_qknorm(Runtime& runtime, const QknormKey& key, std::optional<Target> target = {});

/// Parameters: those of QknormKey in order, then pdl.
KJIT_API const Template& qknorm_template();

}  // namespace kjit::ops
