#pragma once

// From a histogram in each block of the team to the bin that holds the k-th element.

#include <kjit/topk/binning.cuh>

namespace kjit::kernels {

static_assert(kBinsPerThread == 4, "a thread's bins are one 16-byte access");

__device__ inline Bytes<16>& own_bins(SelectShared& shared) {
  return reinterpret_cast<Bytes<16>*>(shared.bins)[threadIdx.x];
}

__device__ inline void clear_bins(SelectShared& shared) {
  if (threadIdx.x < kMaxBinThreads) own_bins(shared) = {};
}

/// Readies the block for a selection. A barrier must follow.
__device__ inline void clear_selection(SelectShared& shared) {
  clear_bins(shared);
  if (threadIdx.x != 0) return;
  shared.taken = 0;
  shared.score_range = {};
}

/// The elements in the bins before a warp's, and in the warp's own.
struct Span {
  u32 before;
  u32 count;

  __device__ bool holds(u32 k) const { return before < k && before + count >= k; }
};

__device__ inline u32 sum_of(const Bytes<16>& counts) {
  return counts.words[0] + counts.words[1] + counts.words[2] + counts.words[3];
}

/// For the warp whose bins hold the k-th, with `before` elements ahead of them.
__device__ inline void publish_cut(Bytes<16> counts, u32 first_bin, u32 before, u32 k, SelectShared& shared) {
  Span bin{before + warp_running_sum(sum_of(counts)) - sum_of(counts), 0};
#pragma unroll
  for (u32 index = 0; index < kBinsPerThread; ++index) {
    bin = {bin.before + bin.count, counts.words[index]};
    if (bin.holds(k)) shared.cut = {first_bin + index, bin.before, bin.count};
  }
}

/// Sums the blocks' totals for each warp's bins, and then just the bins of the warp that has the k-th. Warp i fetches
/// block i's part, so each step is one read between blocks deep.
__device__ inline void find_team_cut(const Bytes<16>& own_counts, u32 k, const Team& team, SelectShared& shared) {
  // The others read a copy, since this block may clear its bins before they are done.
  if (threadIdx.x < kMaxBinThreads) reinterpret_cast<Bytes<16>*>(shared.shown_bins)[threadIdx.x] = own_counts;
  auto& sums = reinterpret_cast<Bytes<16>*>(shared.team_bins)[lane_id()];
  if (warp_id() == 0) {
    shared.team_totals[lane_id()] = 0;
    sums = {};
  }
  team.sync();

  const bool fetches = warp_id() < team.size;
  const SelectShared& other = *cluster_map(&shared, fetches ? warp_id() : 0);
  if (fetches && lane_id() < warp_count()) atomicAdd(&shared.team_totals[lane_id()], other.warp_totals[lane_id()]);
  __syncthreads();

  const u32 total = shared.team_totals[lane_id()];
  const u32 before = warp_running_sum(total) - total;
  const u32 warp = log2_of(__ballot_sync(kAllLanes, Span{before, total}.holds(k)));
  const u32 thread = warp * kWarpSize + lane_id();
  if (fetches) {
    const Bytes<16> counts = reinterpret_cast<const Bytes<16>*>(other.shown_bins)[thread];
#pragma unroll
    for (u32 index = 0; index < kBinsPerThread; ++index) atomicAdd(&sums.words[index], counts.words[index]);
  }
  __syncthreads();
  if (warp_id() == 0) publish_cut(sums, thread * kBinsPerThread, __shfl_sync(kAllLanes, before, warp), k, shared);
}

/// Begins and ends with a barrier. Each warp sums its bins, and only those that hold the k-th get a closer look.
__device__ __forceinline__ Cut find_cut(u32 k, const Team& team, SelectShared& shared) {
  __syncthreads();
  const Bytes<16> counts = threadIdx.x < kMaxBinThreads ? own_bins(shared) : Bytes<16>{};
  const u32 total = __reduce_add_sync(kAllLanes, sum_of(counts));
  if (lane_id() == 0) shared.warp_totals[warp_id()] = total;
  if (team.is_solo()) {
    __syncthreads();
    const u32 before = __reduce_add_sync(kAllLanes, lane_id() < warp_id() ? shared.warp_totals[lane_id()] : 0U);
    if (Span{before, total}.holds(k)) publish_cut(counts, threadIdx.x * kBinsPerThread, before, k, shared);
  } else {
    find_team_cut(counts, k, team, shared);
  }
  __syncthreads();
  return shared.cut;
}

}  // namespace kjit::kernels
