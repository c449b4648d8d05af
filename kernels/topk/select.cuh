#pragma once

// Exact selection of the k best of a source, by a team.
//
// A round counts the elements into bins and finds the bin that holds the k-th. If few share that threshold bin, the
// better bins' elements are taken and the few are kept to be ranked against each other. If many do, another round
// splits them.

#include <kjit/topk/cut.cuh>
#include <kjit/topk/take.cuh>

namespace kjit::kernels {

/// One round. The bins must have been cleared before the last barrier.
template <class Source, class Binning>
__device__ __forceinline__ Cut count_and_cut(Source& source, const Binning& binning, u32 k, u32 round, const Team& team,
                                             SelectShared& shared) {
  const u32 first_bin = shared_address(shared.bins);
  source.for_each([&](const auto& group) {
#pragma unroll
    for (u32 index = 0; index < group.kSize; ++index) {
      shared_increment(first_bin +
                       unshifted(binning.shifted_bin(group.score(index), group.position(index))) * kWordBytes);
    }
  });
  return find_cut(k, round, team, shared);
}

/// The range of what `look` adds to it. It leaves the bins clear for another round.
template <class Look>
__device__ __forceinline__ Range<u64> survey(const Team& team, SelectShared& shared, Look look) {
  if (threadIdx.x == 0) shared.rank_range = {};
  clear_bins(shared);
  __syncthreads();
  Range<u64> range{};
  look(range);
  return merge(range, team, shared);
}

/// Rounds on ranks until no more than `few` share the threshold bin, and then `take`. Returns that bin's least rank.
///
/// Most crowds are one score over and over, such as the zeros after a ReLU. So the first of these rounds bets on a
/// score seen in the crowd, and needs no pass to find a range. Each later one covers just the last threshold bin, and
/// so shortens the range of ranks by a quarter of the bin count or more.
template <class Score>
__device__ __noinline__ u64 split_crowd(Elements<Score> elements, ScoreBinning by_score, u32 k, u32 few, Team team) {
  auto& shared = dynamic_shared<SelectShared>();
  const u32 crowded_bin = shared.cut.bin;
  const Range<u64> seen = survey(team, shared, [&](Range<u64>& range) {
    const float score = elements.glimpse();
    widen_if(score == score && by_score.shifted_bin(score, 0) == shifted(crowded_bin), range,
             u64{threadIdx.x} << 32 | __float_as_uint(score));
  });

  RankBinning by_rank = RankBinning::within(__uint_as_float(static_cast<u32>(seen.most)));
#pragma unroll 1
  for (u32 round = 1;; ++round) {
    const Cut cut = count_and_cut(elements, by_rank, k, round, team, shared);
    if (cut.count <= few && RankBinning::is_inside(cut.bin)) break;
    by_rank = RankBinning(survey(team, shared, [&](Range<u64>& range) {
      elements.for_each([&](const auto& group) {
#pragma unroll
        for (u32 index = 0; index < group.kSize; ++index) {
          const float score = group.score(index);
          const u32 position = group.position(index);
          widen_if(by_rank.shifted_bin(score, position) == shifted(cut.bin), range, rank_of(score, position));
        }
      });
    }));
  }
  take(elements, by_rank, shared.cut.bin, false, team, shared);
  return by_rank.floor_of(shared.cut.bin);
}

/// Leaves each block with its winners and ties, in the slots from `shared.cut.earlier` up to `shared.taken`. The team's
/// sources must have k elements or more between them, and its blocks must agree on the interval. For `is_sparse`, see
/// `take`.
template <class Source>
__device__ __forceinline__ void select(Source& source, Interval interval, u32 k, bool is_sparse, const Team& team,
                                       SelectShared& shared) {
  const ScoreBinning binning(interval);
  const Cut cut = count_and_cut(source, binning, k, 0, team, shared);
  if (cut.count <= kMaxTies) [[likely]] {
    take(source, binning, cut.bin, is_sparse, team, shared);
  } else {
    split_crowd(source.elements(), binning, k, kMaxTies, team);
  }
}

}  // namespace kjit::kernels
