#pragma once

// Approximate functions, and the small floats' instructions.

#include <kjit/common/types.h>

namespace kjit {

/// To about one last place, with subnormals taken as zero.
__device__ inline float fast_reciprocal(float value) {
  float result;
  asm("rcp.approx.ftz.f32 %0, %1;" : "=f"(result) : "f"(value));
  return result;
}

/// To about two last places, with subnormals taken as zero.
__device__ inline float fast_exp2(float value) {
  float result;
  asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(result) : "f"(value));
  return result;
}

/// To two last places, over the whole range.
__device__ inline float fast_divide(float dividend, float divisor) {
  float result;
  asm("div.full.f32 %0, %1, %2;" : "=f"(result) : "f"(dividend), "f"(divisor));
  return result;
}

/// To about 11 bits.
__device__ inline float fast_tanh(float value) {
  float result;
  asm("tanh.approx.f32 %0, %1;" : "=f"(result) : "f"(value));
  return result;
}

// Conversions round to nearest, ties to even. Of a packed pair, `low` is at the lower address.

__device__ inline float fp16_to_float(u16 bits) {
  float value;
  asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
  return value;
}

__device__ inline u32 pack_fp16(float low, float high) {
  u32 pair;
  asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
  return pair;
}

__device__ inline u32 pack_bf16(float low, float high) {
  u32 pair;
  asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
  return pair;
}

/// All ones in each half where `pair` is at least `bars`.
__device__ inline u32 bf16_pair_at_least(u32 pair, u32 bars) {
#if __CUDA_ARCH__ >= 900
  u32 halves;
  asm("set.ge.u32.bf16x2 %0, %1, %2;" : "=r"(halves) : "r"(pair), "r"(bars));
  return halves;
#else
  return (__uint_as_float(pair << 16) >= __uint_as_float(bars << 16) ? 0xFFFFU : 0) |
         (__uint_as_float(pair & 0xFFFF0000) >= __uint_as_float(bars & 0xFFFF0000) ? 0xFFFF0000U : 0);
#endif
}

// NVRTC 12.0 has these only for sm_90.
#if __CUDA_ARCH__ >= 900 || (__CUDA_ARCH__ == 890 && __CUDACC_VER_MAJOR__ * 100 + __CUDACC_VER_MINOR__ >= 1201)
#define KJIT_HAS_FP8_CONVERSION

/// These saturate to the largest finite value.
__device__ inline u16 pack_fp8_e4m3(float low, float high) {
  u16 pair;
  asm("cvt.rn.satfinite.e4m3x2.f32 %0, %1, %2;" : "=h"(pair) : "f"(high), "f"(low));
  return pair;
}

__device__ inline u16 pack_fp8_e5m2(float low, float high) {
  u16 pair;
  asm("cvt.rn.satfinite.e5m2x2.f32 %0, %1, %2;" : "=h"(pair) : "f"(high), "f"(low));
  return pair;
}
#endif

}  // namespace kjit
