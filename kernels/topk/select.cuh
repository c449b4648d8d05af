#pragma once

// Exact selection of the k best of a source, by one block.
//
// A round counts the elements into bins, finds the bin that holds the k-th, and takes every element of the better bins.
// If few share the threshold bin they are ranked against each other; if many do, the next round works on them alone.

#include <kjit/topk/binning.cuh>

namespace kjit::kernels {

static_assert(kBinsPerThread == 4, "a thread's bins are one 16-byte access");

__device__ inline Bytes<16>& own_bins(SelectShared& shared) {
  return reinterpret_cast<Bytes<16>*>(shared.bins)[threadIdx.x];
}

template <class Source, class Binning>
__device__ __forceinline__ void count_into_bins(const Source& source, const Binning& binning, SelectShared& shared) {
  source.for_each([&](const Quad& quad) {
#pragma unroll
    for (u32 index = 0; index < kQuad; ++index) {
      const float score = quad.scores[index];
      const u32 position = quad.positions[index];
      if (binning.holds(score, position)) atomicAdd(&shared.bins[binning.bin(score, position)], 1U);
    }
  });
  __syncthreads();
}

/// Finds the bin of the k-th, given `taken` winners from earlier rounds. Each bin's count becomes the place in `picked`
/// for its first element; that of the threshold bin is the ties' area.
__device__ inline Cut find_cut(u32 taken, u32 k, SelectShared& shared) {
  const Bytes<16> counts = own_bins(shared);
  const auto& count = counts.words;
  u32 above = taken + block_sum_before(count[0] + count[1] + count[2] + count[3], shared.warp_totals);
  if (above < k) {
    Bytes<16> places;
#pragma unroll
    for (u32 index = 0; index < kBinsPerThread; ++index) {
      const bool is_cut = above < k && above + count[index] >= k;
      if (is_cut) shared.cut = {threadIdx.x * kBinsPerThread + index, above, count[index]};
      places.words[index] = is_cut ? kMaxTopk : above;
      above += count[index];
    }
    own_bins(shared) = places;
  }
  __syncthreads();
  return shared.cut;
}

/// Takes the winners, and sets the few elements of the threshold bin aside. Each bin hands out its own places, which
/// spreads the atomics over many addresses.
template <class Source, class Binning>
__device__ __forceinline__ void take_with_ties(const Source& source, const Binning& binning, u32 cut_bin,
                                               SelectShared& shared) {
  source.for_each([&](const Quad& quad) {
    constexpr u32 kNowhere = ~0U;
    u32 places[kQuad];
#pragma unroll
    for (u32 index = 0; index < kQuad; ++index) {
      const u32 bin = binning.bin(quad.scores[index], quad.positions[index]);
      places[index] = kNowhere;
      if (binning.holds(quad.scores[index], quad.positions[index]) && bin <= cut_bin)
        places[index] = atomicAdd(&shared.bins[bin], 1U);
    }
#pragma unroll
    for (u32 index = 0; index < kQuad; ++index) {
      if (places[index] != kNowhere) shared.picked[places[index]] = quad.positions[index];
      if (static_cast<i32>(places[index]) >= static_cast<i32>(kMaxTopk))
        shared.tie_scores[places[index] - kMaxTopk] = quad.scores[index];
    }
  });
  __syncthreads();
}

/// Takes the winners, and returns the range of ranks in the crowded threshold bin.
template <class Source, class Binning>
__device__ __forceinline__ Range<u64> take_above_crowd(const Source& source, const Binning& binning, u32 cut_bin,
                                                       SelectShared& shared) {
  Range<u64> crowd;
  source.for_each([&](const Quad& quad) {
#pragma unroll
    for (u32 index = 0; index < kQuad; ++index) {
      const float score = quad.scores[index];
      const u32 position = quad.positions[index];
      if (!binning.holds(score, position)) continue;
      const u32 bin = binning.bin(score, position);
      if (bin < cut_bin) shared.picked[atomicAdd(&shared.bins[bin], 1U)] = position;
      if (bin == cut_bin) crowd.add(rank_of(score, position));
    }
  });
  crowd.merge_over_block(shared);
  return crowd;
}

/// A warp takes a tie, and its lanes count the ties that beat it.
__device__ inline void rank_ties(const Cut& cut, u32 k, SelectShared& shared) {
  const auto rank = [&](u32 tie) { return rank_of(shared.tie_scores[tie], shared.picked[kMaxTopk + tie]); };
#pragma unroll 1
  for (u32 tie = warp_id(); tie < cut.count; tie += warp_count()) {
    const u64 own = rank(tie);
    u32 better = 0;
#pragma unroll 1
    for (u32 other = lane_id(); other < cut.count; other += kWarpSize) better += rank(other) > own ? 1 : 0;
    const u32 place = cut.above + __reduce_add_sync(kAllLanes, better);
    if (lane_id() == 0 && place < k) shared.picked[place] = ~static_cast<u32>(own);
    if (lane_id() == 0 && place == k - 1) shared.last = own;
  }
  __syncthreads();
}

/// Leaves the positions of the k best in `shared.picked`, and the rank of the worst of them in `shared.last`. The
/// source must have k elements or more. It ends with a barrier, and may begin while other threads still read those
/// results.
template <class Source>
__device__ __forceinline__ void select(const Source& source, u32 k, SelectShared& shared) {
  own_bins(shared) = {};
  const ScoreBinning by_score(source, shared);
  count_into_bins(source, by_score, shared);
  Cut cut = find_cut(0, k, shared);

  if (cut.count <= kMaxTies) [[likely]] {
    take_with_ties(source, by_score, cut.bin, shared);
  } else {
    RankBinning by_rank(take_above_crowd(source, by_score, cut.bin, shared));
    while (true) {
      own_bins(shared) = {};
      __syncthreads();
      count_into_bins(source, by_rank, shared);
      cut = find_cut(cut.above, k, shared);
      if (cut.count <= kMaxTies) break;
      by_rank = RankBinning(take_above_crowd(source, by_rank, cut.bin, shared));
    }
    take_with_ties(source, by_rank, cut.bin, shared);
  }
  rank_ties(cut, k, shared);
}

}  // namespace kjit::kernels
