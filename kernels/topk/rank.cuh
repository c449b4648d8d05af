#pragma once

// The order of selection, as integers.

#include <kjit/common/ptx.cuh>

namespace kjit::kernels {

__device__ inline float not_a_number() { return __uint_as_float(0x7FFFFFFF); }
__device__ inline float infinity() { return __uint_as_float(0x7F800000); }

/// Rises with the score, and tells -0 from +0.
__device__ inline u32 ordered_bits(float score) {
  const u32 bits = __float_as_uint(score);
  return bits ^ (static_cast<u32>(static_cast<i32>(bits) >> 31) | 0x80000000);
}

__device__ inline float score_of(u32 ordered) {
  return __uint_as_float(ordered ^ (static_cast<u32>(static_cast<i32>(~ordered) >> 31) | 0x80000000));
}

/// The greater rank wins: the higher score, with -0 equal to +0 and NaN below -inf, then the lower position. No two
/// elements of a row share a rank, so the top k are one definite set.
__device__ inline u64 rank_of(float score, u32 position) {
  const u32 key = ordered_bits(__fadd_rn(score, 0.0F)) & (score == score ? ~0U : 0U);
  return u64{key} << 32 | ~position;
}

}  // namespace kjit::kernels
