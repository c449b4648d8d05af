#pragma once

// The scores that a selection's first histogram spreads its bins over. Any interval gives the right picks, since scores
// outside it go to the end bins. So it may come from a few of the scores, and need not wait for the rest.

#include <kjit/topk/sources.cuh>

namespace kjit::kernels {

struct Interval {
  /// With room above for the scores that a sample missed. A span of 0 gets some too, so that a ReLU's zeros have a bin
  /// apart from its few positives even if the sample had none of those.
  __device__ Interval stretched(float factor) const { return {least, __fmaf_rn(span, factor, 0x1p-100F)}; }

  float least;
  float span;
};

/// What a thread has seen.
struct Extremes {
  __device__ void add(const Group<kQuad>& quad) {
#pragma unroll
    for (const float score : quad.scores) {
      least = fminf(least, score);
      most = fmaxf(most, score);
    }
  }

  float least = infinity();
  float most = -infinity();
};

__device__ inline Interval interval_in(const Range<u32>& merged) {
  const float least = score_of(~merged.least_inverted);
  return {least, score_of(merged.most) - least};
}

/// Covers the block's extremes, less the infinities that mask or pin tokens. It has a barrier, and `merged` must have
/// been emptied before the last one.
__device__ inline Interval block_interval(Extremes own, Range<u32>& merged) {
  // ptxas reduces these over the warp by itself.
  atomicMax(&merged.most, ordered_bits(own.most < infinity() ? own.most : -infinity()));
  atomicMax(&merged.least_inverted, ~ordered_bits(own.least > -infinity() ? own.least : infinity()));
  __syncthreads();
  return interval_in(merged);
}

/// The thread's part of some short runs from all over a row of more than a chunk. That saves a pass over the row. Every
/// block of a team takes the same glance, so they agree on an interval with no exchange.
struct Glance {
  template <class Score>
  __device__ void take(const Score* row, u32 length) {
    // Longer runs take fewer accesses, and tell less where neighbours are alike.
    constexpr u32 kLanes = 4;
    constexpr u32 kVector = kPerVector<Score>;
    const u32 run = (length >> log2_of(blockDim.x / kLanes)) * (threadIdx.x / kLanes) & ~(kLanes * kVector - 1);
    const auto* start =
        reinterpret_cast<const char*>(row + min(run + threadIdx.x % kLanes * kVector, length - 2 * kVector));
    bits = load_global<16>(start + -reinterpret_cast<u64>(start) % sizeof(Bytes<16>));
    is_taken = true;
  }

  template <class Score>
  __device__ Group<kQuad> scores() const {
    Group<kQuad> quad{};
#pragma unroll
    for (u32 index = 0; index < kQuad; ++index) quad.scores[index] = score_in<Score>(bits.words[index], false);
    return quad;
  }

  Bytes<16> bits{};
  bool is_taken = false;
};

/// Enough for the tail of a lognormal row. More would crowd the bins of a uniform one.
constexpr float kGlanceStretch = 1.5F;

}  // namespace kjit::kernels
