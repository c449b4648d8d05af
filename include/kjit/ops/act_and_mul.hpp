#pragma once

#include <cstdint>
#include <optional>

#include "kjit/export.h"
#include "kjit/ops/options.hpp"
#include "kjit/runtime.hpp"
#include "kjit/tensor.hpp"

namespace kjit::ops {

enum class Activation : std::uint8_t { kSilu, kGelu, kGeluTanh };

struct ActAndMulArgs {
  Tensor x;    ///< fp16 or bf16 `[tokens, 2 * width]`: in each row the gate, then the up projection.
  Tensor out;  ///< `[tokens, width]`. It may be either half of x.
  Activation activation = Activation::kSilu;
  Arithmetic arithmetic = Arithmetic::kKjit;  ///< They differ only for tanh GELU.
};

struct ActAndMulKey {
  DType dtype = bf16;
};

/// `out = activation(gate) * up`.
KJIT_API void act_and_mul(Runtime& runtime, const ActAndMulArgs& args, Stream stream);

KJIT_API Support can_use_act_and_mul(Runtime& runtime, const ActAndMulKey& key, std::optional<Target> target = {});

/// Parameters: dtype, pdl.
KJIT_API const Template& act_and_mul_template();

}  // namespace kjit::ops
