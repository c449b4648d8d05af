#pragma once

// Exact selection of the k best of a source, by a team.
//
// A round counts the elements into bins, finds the bin that holds the k-th, and takes every element of the better bins.
// If few share the threshold bin they are ranked against each other; if many do, the next round works on them alone.

#include <kjit/topk/cut.cuh>
#include <kjit/topk/take.cuh>

namespace kjit::kernels {

/// The first round, up to its cut.
template <class Source>
__device__ __forceinline__ Cut count_by_score(Source& source, const ScoreBinning& binning, u32 k, const Team& team,
                                              SelectShared& shared) {
  const u32 first_bin = shared_address(shared.bins);
  source.for_each([&](const auto& group) {
#pragma unroll
    for (const float score : group.scores) shared_increment(first_bin + binning.bin(score) * kWordBytes);
  });
  return find_cut(k, team, shared);
}

/// The later rounds, for a threshold bin of more than `few`. They leave the block's winners and ties as a
/// first round would, and return the least rank of the last threshold bin.
__device__ __noinline__ inline u64 split_crowd(Elements elements, ScoreBinning by_score, u32 k, u32 few, Team team) {
  SelectShared& shared = dynamic_shared<SelectShared>();
  const u32 first_bin = shared_address(shared.bins);
  Cut cut = shared.cut;
  RankBinning by_rank({});

#pragma unroll 1
  for (bool is_first = true;; is_first = false) {
    const bool is_last = cut.count <= few;
    Range<u64> crowd{};
    elements.for_each([&](float score, u32 position) {
      const u64 rank = rank_of(score, position);
      const u32 bin = is_first ? by_score.bin(score) : by_rank.bin(rank);
      if (bin == cut.bin) widen(crowd, rank);
      if (bin < cut.bin) shared.picked[winners_in(atomicAdd(&shared.taken, kOneWinner))] = position;
      if (bin == cut.bin && is_last) set_tie_aside(ties_in(atomicAdd(&shared.taken, 1U)), score, position, shared);
    });
    if (is_last) return by_rank.floor_of(cut.bin);

    by_rank = RankBinning(merge(crowd, team, shared.rank_range));
    if (threadIdx.x < kMaxBinThreads) own_bins(shared) = {};
    __syncthreads();
    elements.for_each([&](float score, u32 position) {
      const u32 bin = by_rank.bin(rank_of(score, position));
      if (bin != RankBinning::kNoBin) shared_increment(first_bin + bin * kWordBytes);
    });
    k -= cut.above;
    cut = find_cut(k, team, shared);
    if (threadIdx.x == 0) shared.rank_range.over_block = {};
    __syncthreads();
  }
}

/// Leaves each block with its winners and ties, as `shared.taken` counts them. The team's sources must have k elements
/// or more between them.
template <class Source>
__device__ __forceinline__ void select(Source& source, u32 k, const Team& team, SelectShared& shared) {
  const ScoreBinning binning(source, team, shared);
  const Cut cut = count_by_score(source, binning, k, team, shared);
  if (cut.count > kMaxTies) [[unlikely]] {
    split_crowd(source.elements(), binning, k, kMaxTies, team);
    return;
  }
  take(source, binning, cut.bin, shared);
}

}  // namespace kjit::kernels
