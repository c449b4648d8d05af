#pragma once

// From a head's 16-bit values to those of an fp8 cache.

#include <kjit/common/options.h>

#include <kjit/rope/piece.cuh>

namespace kjit::kernels {

/// PyTorch's cast doesn't saturate. What would round past the largest value becomes NaN, or infinity where there is
/// one.
template <class Kv, int kRun>
__device__ __forceinline__ void overflow_as_pytorch(const float (&values)[2 * kRun], Piece<Kv, kRun>& piece) {
  constexpr bool kHasInfinity = !__is_base_of(Fp8<3>, Kv);
  const auto fits = [](float value) { return kHasInfinity ? fabsf(value) < 61440.0F : fabsf(value) <= 464.0F; };
  bool all_fit = true;
#pragma unroll
  for (const float value : values) all_fit &= fits(value);
  if (all_fit) [[likely]]
    return;
#pragma unroll
  for (int index = 0; index < 2 * kRun; ++index) {
    const float value = values[index];
    const u32 code = (__float_as_uint(value) >> 31 << 7) | (kHasInfinity && value == value ? 0x7C : 0x7F);
    const int shift = index % 4 * 8;
    if (!fits(value)) piece.words[index / 4] = (piece.words[index / 4] & ~(0xFFU << shift)) | code << shift;
  }
}

/// SGLang divides with PyTorch, which rounds both the scale and the quotient to T.
template <class Kv, Arithmetic kArithmetic, class T, int kRun>
__device__ __forceinline__ Piece<Kv, kRun> quantized(const Piece<T, kRun>& piece, float scale) {
  constexpr bool kAsSglang = kArithmetic == Arithmetic::sglang;
  float values[2 * kRun];
#pragma unroll
  for (int index = 0; index < 2 * kRun; ++index) values[index] = piece[index];
  if (scale != 1.0F) {
#pragma unroll
    for (float& value : values) value = kAsSglang ? float{T(__fdiv_rn(value, T(scale)))} : __fdiv_rn(value, scale);
  }
  auto result = Piece<Kv, kRun>::rounded(values);
  if constexpr (kAsSglang) overflow_as_pytorch(values, result);
  return result;
}

}  // namespace kjit::kernels
