#pragma once

// Two ways to spread elements over a histogram. In both, a better element never lands in a later bin than a worse one,
// and that is all that exactness needs. How evenly they spread only decides how many rounds a selection takes.
//
// `shifted_bin` gives an element's bin plus kIntegerShift, as a float.

#include <kjit/topk/interval.cuh>

namespace kjit::kernels {

__device__ inline u32 bin_threads() { return min(blockDim.x, kMaxBinThreads); }
__device__ inline u32 bin_count() { return bin_threads() * kBinsPerThread; }

__device__ inline float shifted(u32 bin) { return __uint_as_float(__float_as_uint(kIntegerShift) + bin); }
__device__ inline u32 unshifted(float bin) { return __float_as_uint(bin) - __float_as_uint(kIntegerShift); }

/// The first round: equal steps over an interval of scores. On smooth data that leaves a handful in the
/// threshold bin, where steps of the float's bits would leave hundreds.
class ScoreBinning {
 public:
  __device__ explicit ScoreBinning(Interval scores)
      : last_bin_(static_cast<float>(bin_count() - 1)),
        least_(scores.least),
        span_(scores.span),
        scale_(fmaxf(fast_reciprocal(scores.span), 0.0F)) {}

  /// Saturation sends NaN to the last bin.
  __device__ float shifted_bin(float score, u32 /*position*/) const {
    const float height = __saturatef(__fmaf_rn(score, scale_, -least_ * scale_));
    return __fmaf_rn(height, -last_bin_, kIntegerShift + last_bin_);
  }

  /// About the least rank that a bin holds.
  __device__ u64 floor_of(u32 bin) const {
    return rank_of(least_ + span_ * (1.0F - __fdividef(static_cast<float>(bin) + 0.5F, last_bin_)), kMaxTopkWidth);
  }

 private:
  float last_bin_;
  float least_;
  float span_;
  float scale_;
};

/// Later rounds: equal steps over a range of ranks, with the better ranks in the first bin and the worse in the last.
/// Equal scores are split by position like any others.
class RankBinning {
 public:
  __device__ explicit RankBinning(const Range<u64>& range)
      : most_(range.most), span_(range.most - ~range.least_inverted) {
    const int span_bits =
        span_ >> 32 != 0 ? 64 - __clz(static_cast<i32>(span_ >> 32)) : 32 - __clz(static_cast<i32>(span_));
    shift_ = max(span_bits - static_cast<int>(log2_of(bin_count() / 2)), 0);
  }

  /// Over the positions of one score, from the first, in short stretches.
  __device__ static RankBinning within(float score) {
    constexpr u32 kStretch = 64;
    return RankBinning({rank_of(score, 0), ~rank_of(score, kStretch * bin_count() / 2 - 1)});
  }

  __device__ static bool is_inside(u32 bin) { return bin > 0 && bin < bin_count() - 1; }

  __device__ float shifted_bin(float score, u32 position) const {
    const u64 rank = rank_of(score, position);
    const u64 depth = most_ - rank;
    const u32 outside = rank > most_ ? 0 : bin_count() - 1;
    const u32 inside = static_cast<u32>(depth >> shift_) + 1;
    return shifted(depth <= span_ ? inside : outside);
  }

  __device__ u64 floor_of(u32 bin) const {
    const u64 depth = (u64{bin} << shift_) - 1;
    return most_ - (depth < span_ ? depth : span_);
  }

 private:
  u64 most_;
  u64 span_;
  int shift_;
};

}  // namespace kjit::kernels
