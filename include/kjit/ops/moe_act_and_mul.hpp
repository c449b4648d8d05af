#pragma once

#include <cstdint>
#include <optional>

#include "kjit/ops/act_and_mul.hpp"

namespace kjit::ops {

/// `x`, `out`, `activation` and `arithmetic` are as for `act_and_mul`.
struct MoeActAndMulArgs {
  Tensor x;
  Tensor out;
  Tensor expert_ids;  ///< An int32 or int64 vector. A row whose id is negative is skipped.
  Activation activation = Activation::kSilu;
  Arithmetic arithmetic = Arithmetic::kKjit;
  std::int64_t rows_per_id = 0;  ///< 0 stands for 1.
  /// For rows in the order of `moe_align`: its outputs of these names, and the size of its `ids`. Padding is skipped.
  std::optional<Tensor> sorted{};
  std::optional<Tensor> total{};
  std::int64_t assignments = 0;
};

/// `act_and_mul` that leaves some rows of `out` as they are.
KJIT_API void moe_act_and_mul(Runtime& runtime, const MoeActAndMulArgs& args, Stream stream);

KJIT_API Support can_use_moe_act_and_mul(Runtime& runtime, const ActAndMulKey& key, std::optional<Target> target = {});

/// Parameters: dtype, pdl.
KJIT_API const Template& moe_act_and_mul_template();

}  // namespace kjit::ops
