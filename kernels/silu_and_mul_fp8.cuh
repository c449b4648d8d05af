#pragma once

// silu(gate) * up, rounded to 16 bits and then quantized as quantize_fp8 does. fp8/rows.cuh has the entry points.

#include <kjit/act_and_mul.cuh>
#include <kjit/fp8/rows.cuh>

namespace kjit::kernels {

/// With a correctly rounded reciprocal: one step of Newton's method gives that, for a divisor that is finite.
__device__ inline float careful_silu(float x) {
  constexpr float kLog2E = 1.44269504F;
  const float divisor = fminf(__fadd_rn(1.0F, exp2f(__fmul_rn(x, -kLog2E))), 0x1p127F);
  const float estimate = fast_reciprocal(divisor);
  return __fmul_rn(x, __fmaf_rn(estimate, __fmaf_rn(-divisor, estimate, 1.0F), estimate));
}

struct SiluAndMul {
  static constexpr u32 kParts = 2;
  static constexpr bool kIsRounded = false;

  template <class T, class Element>
  __device__ static float value(const Element& element, bool round_activation) {
    const float silu =
        round_activation ? T::unpack(T::pack(0.0F, careful_silu(element(0))), true) : activate(Gate::kSilu, element(0));
    return __fmul_rn(silu, element(1));
  }
};

}  // namespace kjit::kernels
