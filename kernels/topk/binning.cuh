#pragma once

// Two ways to spread elements over a histogram. In both, a better element never lands in a later bin than a worse one,
// and that is all that exactness needs. How evenly they spread only decides how many rounds a selection takes.

#include <kjit/common/warp.cuh>
#include <kjit/topk/sources.cuh>

namespace kjit::kernels {

__device__ inline u32 bin_count() { return blockDim.x * kBinsPerThread; }

/// The least and the greatest of some u32 or u64. It starts empty.
template <class T>
struct Range {
  T least = ~T{0};
  T most = 0;

  __device__ void add(T value) {
    least = value < least ? value : least;
    most = value > most ? value : most;
  }

  /// Widens it to cover every thread's. It has one barrier, and `shared` is free again after the next.
  __device__ void merge_over_block(SelectShared& shared) {
    merge_over_warp();
    if (lane_id() == 0) {
      shared.warp_least[warp_id()] = least;
      shared.warp_most[warp_id()] = most;
    }
    __syncthreads();
    const u32 warp = lane_id() & (warp_count() - 1);
    least = static_cast<T>(shared.warp_least[warp]);
    most = static_cast<T>(shared.warp_most[warp]);
    merge_over_warp();
  }

 private:
  __device__ void merge_over_warp() {
    least = ~warp_max(static_cast<T>(~least));
    most = warp_max(most);
  }
};

/// The first round: equal steps between the least and the greatest score. On smooth data that leaves a handful in the
/// threshold bin, where steps of the float's bits would leave hundreds.
class ScoreBinning {
 public:
  /// It has one barrier.
  template <class Source>
  __device__ __forceinline__ ScoreBinning(const Source& source, SelectShared& shared)
      : last_bin_(static_cast<float>(bin_count() - 1)) {
    float least = infinity();
    float most = -infinity();
    source.for_each([&](const Quad& quad) {
      const auto& s = quad.scores;
      least = fminf(least, fminf(fminf(s[0], s[1]), fminf(s[2], s[3])));
      most = fmaxf(most, fmaxf(fmaxf(s[0], s[1]), fmaxf(s[2], s[3])));
    });
    // Scores outside the range go to the end bins, so it may leave out the infinities that mask or pin tokens.
    Range<u32> range{ordered_bits(least > -infinity() ? least : infinity()),
                     ordered_bits(most < infinity() ? most : -infinity())};
    range.merge_over_block(shared);
    least = score_of(range.least);
    most = score_of(range.most);
    scale_ = most > least ? __fdividef(1.0F, most - least) : 0.0F;
    offset_ = -least * scale_;
  }

  __device__ static bool holds(float /*score*/, u32 /*position*/) { return true; }

  /// Saturation sends NaN to the last bin. Adding 2^23 leaves the rounded bin in the float's low bits.
  __device__ u32 bin(float score, u32 /*position*/) const {
    constexpr float kIntegerShift = 0x1p23F;
    const float height = __saturatef(__fmaf_rn(score, scale_, offset_));
    return __float_as_uint(__fmaf_rn(height, -last_bin_, kIntegerShift + last_bin_)) - __float_as_uint(kIntegerShift);
  }

 private:
  float last_bin_;
  float scale_;
  float offset_;
};

/// Later rounds: equal steps of rank over a crowded bin's own range. Each round shortens the range by a factor of at
/// least half the bin count, and equal scores are split by position like any others.
class RankBinning {
 public:
  /// The range holds more than one rank.
  __device__ explicit RankBinning(const Range<u64>& range) : most_(range.most), span_(range.most - range.least) {
    const int span_bits =
        span_ >> 32 != 0 ? 64 - __clz(static_cast<i32>(span_ >> 32)) : 32 - __clz(static_cast<i32>(span_));
    shift_ = max(span_bits - (31 - __clz(static_cast<i32>(bin_count()))), 0);
  }

  __device__ bool holds(float score, u32 position) const { return most_ - rank_of(score, position) <= span_; }
  __device__ u32 bin(float score, u32 position) const {
    return static_cast<u32>((most_ - rank_of(score, position)) >> shift_);
  }

 private:
  u64 most_;
  u64 span_;
  int shift_;
};

}  // namespace kjit::kernels
