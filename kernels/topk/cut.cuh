#pragma once

// From a histogram in each block of the team to the bin that holds the k-th element.

#include <kjit/topk/binning.cuh>

namespace kjit::kernels {

static_assert(kBinsPerThread == 4, "a thread's bins are one 16-byte access");

__device__ inline Bytes<16>& own_bins(SelectShared& shared) {
  return reinterpret_cast<Bytes<16>*>(shared.bins)[threadIdx.x];
}

/// Readies the block for a selection. A barrier must follow, and no block of the team may still be reading the last
/// one's.
__device__ inline void clear_selection(SelectShared& shared) {
  if (threadIdx.x < kMaxBinThreads) own_bins(shared) = {};
  if (threadIdx.x != 0) return;
  shared.taken = 0;
  shared.score_range.over_block = {};
  shared.rank_range.over_block = {};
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
__device__ inline void publish_cut(const Bytes<16>& counts, u32 first_bin, u32 before, u32 k, SelectShared& shared) {
  Span bin{before + warp_running_sum(sum_of(counts)) - sum_of(counts), 0};
#pragma unroll
  for (u32 index = 0; index < kBinsPerThread; ++index) {
    bin = {bin.before + bin.count, counts.words[index]};
    if (bin.holds(k)) shared.cut = {first_bin + index, bin.before, bin.count};
  }
}

/// The sum of one place over the team's blocks. A small team is read several times over, which costs less than a branch
/// between the loads; so the sum must have room for kMaxTopkCluster terms.
template <class T>
__device__ inline T sum_over_team(T& own, const Team& team) {
  constexpr u32 kBatch = 32 / sizeof(T) * 2;
  T sum = 0;
#pragma unroll 1
  for (u32 first = 0; first < team.size; first += kBatch) {
    T terms[kBatch];
#pragma unroll
    for (u32 index = 0; index < kBatch; ++index) terms[index] = *cluster_map(&own, (first + index) & (team.size - 1));
#pragma unroll
    for (const T term : terms) sum += term;
  }
  return sum >> (log2_of(kBatch) - log2_of(min(team.size, kBatch)));
}

/// Bins travel between blocks capped, four to a word. A sum is exact below the cap, and at it is past any k and any
/// ties.
constexpr u32 kPackedBits = 16;
constexpr u32 kPackedCap = (1U << kPackedBits) / kMaxTopkCluster - 1;
static_assert(kPackedCap > kMaxTopk + kMaxTies);

__device__ inline u64 pack(const Bytes<16>& counts) {
  u64 packed = 0;
#pragma unroll
  for (u32 index = 0; index < kBinsPerThread; ++index)
    packed |= u64{min(counts.words[index], kPackedCap)} << index * kPackedBits;
  return packed;
}

/// One warp sums the blocks' totals for each warp's bins, and then the bins of the warp that has the k-th.
__device__ inline void find_team_cut(u32 k, const Team& team, SelectShared& shared) {
  const u32 total = lane_id() < warp_count() ? sum_over_team(shared.warp_totals[lane_id()], team) : 0;
  const u32 before = warp_running_sum(total) - total;
  const u32 warp = log2_of(__ballot_sync(kAllLanes, Span{before, total}.holds(k)));
  const u32 thread = warp * kWarpSize + lane_id();
  const u64 packed = sum_over_team(shared.packed_bins[thread], team);
  Bytes<16> counts;
#pragma unroll
  for (u32 index = 0; index < kBinsPerThread; ++index)
    counts.words[index] = static_cast<u16>(packed >> index * kPackedBits);
  publish_cut(counts, thread * kBinsPerThread, __shfl_sync(kAllLanes, before, warp), k, shared);
}

/// Begins and ends with a barrier. Each warp sums its bins, and only those that hold the k-th get a closer look.
__device__ __forceinline__ Cut find_cut(u32 k, const Team& team, SelectShared& shared) {
  __syncthreads();
  const bool has_bins = threadIdx.x < kMaxBinThreads;
  const Bytes<16> counts = has_bins ? own_bins(shared) : Bytes<16>{};
  const u32 total = __reduce_add_sync(kAllLanes, sum_of(counts));
  if (lane_id() == 0) shared.warp_totals[warp_id()] = total;
  if (team.is_solo()) {
    __syncthreads();
    const u32 before = __reduce_add_sync(kAllLanes, lane_id() < warp_id() ? shared.warp_totals[lane_id()] : 0U);
    if (Span{before, total}.holds(k)) publish_cut(counts, threadIdx.x * kBinsPerThread, before, k, shared);
  } else {
    if (has_bins) shared.packed_bins[threadIdx.x] = pack(counts);
    team.sync();
    if (warp_id() == 0) find_team_cut(k, team, shared);
  }
  __syncthreads();
  return shared.cut;
}

}  // namespace kjit::kernels
