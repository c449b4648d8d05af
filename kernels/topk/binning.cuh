#pragma once

// Two ways to spread elements over a histogram. In both, a better element never lands in a later bin than a worse one,
// and that is all that exactness needs. How evenly they spread only decides how many rounds a selection takes.

#include <kjit/topk/sources.cuh>

namespace kjit::kernels {

__device__ inline u32 bin_threads() { return min(blockDim.x, kMaxBinThreads); }
__device__ inline u32 bin_count() { return bin_threads() * kBinsPerThread; }

/// The first round: equal steps between the least and the greatest score. On smooth data that leaves a handful in the
/// threshold bin, where steps of the float's bits would leave hundreds.
class ScoreBinning {
 public:
  /// It syncs the team.
  template <class Source>
  __device__ __forceinline__ ScoreBinning(Source& source, const Team& team, SelectShared& shared)
      : last_bin_(static_cast<float>(bin_count() - 1)) {
    float least = infinity();
    float most = -infinity();
    source.for_each([&](const auto& group) {
#pragma unroll
      for (u32 index = 0; index < group.kSize; index += Source::kRangeStep) {
        least = fminf(least, group.scores[index]);
        most = fmaxf(most, group.scores[index]);
      }
    });
    // Scores outside the range go to the end bins, so it may leave out the infinities that mask or pin tokens.
    const Range<u32> own{ordered_bits(most < infinity() ? most : -infinity()),
                         ~ordered_bits(least > -infinity() ? least : infinity())};
    const Range<u32> range = merge(own, team, shared.score_range);
    least_ = score_of(~range.least_inverted);
    span_ = score_of(range.most) - least_;
    scale_ = fmaxf(fast_reciprocal(span_), 0.0F);
  }

  /// The bin plus kIntegerShift. Saturation sends NaN to the last.
  __device__ float shifted_bin(float score) const {
    const float height = __saturatef(__fmaf_rn(score, scale_, -least_ * scale_));
    return __fmaf_rn(height, -last_bin_, kIntegerShift + last_bin_);
  }

  __device__ u32 bin(float score) const { return __float_as_uint(shifted_bin(score)) - __float_as_uint(kIntegerShift); }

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

/// Later rounds: equal steps of rank over a crowded bin's own range. Each round shortens the range by a factor of at
/// least half the bin count, and equal scores are split by position like any others.
class RankBinning {
 public:
  __device__ explicit RankBinning(const Range<u64>& range)
      : most_(range.most), span_(range.most - ~range.least_inverted) {
    const int span_bits =
        span_ >> 32 != 0 ? 64 - __clz(static_cast<i32>(span_ >> 32)) : 32 - __clz(static_cast<i32>(span_));
    shift_ = max(span_bits - static_cast<int>(log2_of(bin_count())), 0);
  }

  /// kNoBin for an element outside the range.
  __device__ u32 bin(u64 rank) const {
    return most_ - rank <= span_ ? static_cast<u32>((most_ - rank) >> shift_) : kNoBin;
  }

  __device__ u64 floor_of(u32 bin) const {
    const u64 depth = u64{bin} << shift_ | ((u64{1} << shift_) - 1);
    return most_ - (depth < span_ ? depth : span_);
  }

  static constexpr u32 kNoBin = ~0U;

 private:
  u64 most_;
  u64 span_;
  int shift_;
};

}  // namespace kjit::kernels
