#pragma once

// From each block's winners and ties to the row's k positions, in the leader's `picked`.

#include <kjit/topk/take.cuh>

namespace kjit::kernels {

/// The leader copies the other blocks' winners and ties in behind its own, and returns the team's counts.
__device__ inline u32 gather_picks(const Team& team, SelectShared& shared) {
  const u32 counts = team.share(shared.taken, shared.team_counts);
  const u32 running = warp_running_sum(counts);

  // The threads are dealt out evenly, a run to each block.
  const u32 step_bits = log2_of(blockDim.x) - log2_of(team.size);
  const u32 step = 1U << step_bits;
  const u32 rank = threadIdx.x >> step_bits;
  const u32 own = __shfl_sync(kAllLanes, counts, rank);
  const u32 before = __shfl_sync(kAllLanes, running, rank) - own;
  const u32 total = __shfl_sync(kAllLanes, running, kWarpSize - 1);
  const SelectShared& other = *cluster_map(&shared, rank);

#pragma unroll 1
  for (u32 index = threadIdx.x & (step - 1); rank != 0 && index * kQuad < max(winners_in(own), ties_in(own) * kQuad);
       index += step) {
    // Loading more than is there does no harm, and lets both loads go out at once.
    const Bytes<16> winners = reinterpret_cast<const Bytes<16>*>(other.picked)[index];
    const u64 tie = other.ties[index % kMaxTies];
#pragma unroll
    for (u32 each = 0; each < kQuad; ++each) {
      if (index * kQuad + each < winners_in(own))
        shared.picked[winners_in(before) + index * kQuad + each] = winners.words[each];
    }
    if (index < ties_in(own)) shared.ties[ties_in(before) + index] = tie;
  }
  __syncthreads();
  return total;
}

/// Fills `picked` up to k with the best of the ties. A few lanes take a tie, and between them count the ties that beat
/// it.
__device__ inline void rank_ties(u32 taken, u32 k, SelectShared& shared) {
  constexpr u32 kLanes = 4;
  const u32 ties = ties_in(taken);
#pragma unroll 1
  for (u32 thread = threadIdx.x; thread - lane_id() < ties * kLanes; thread += blockDim.x) {
    const u32 tie = thread / kLanes;
    const u64 own = tie < ties ? shared.ties[tie] : 0;
    u32 better = 0;
#pragma unroll 1
    for (u32 first = thread % kLanes; first < ties; first += kLanes * kQuad) {
#pragma unroll
      for (u32 each = 0; each < kQuad; ++each) {
        const u32 other = first + each * kLanes;
        better += static_cast<u32>(other < ties) & static_cast<u32>(shared.ties[other] > own);
      }
    }
#pragma unroll
    for (u32 distance = 1; distance < kLanes; distance *= 2) better += __shfl_xor_sync(kAllLanes, better, distance);
    const u32 place = winners_in(taken) + better;
    if (thread % kLanes == 0 && tie < ties && place < k) shared.picked[place] = ~static_cast<u32>(own);
  }
  __syncthreads();
}

/// Leaves the row's k positions in the leader's `picked`. The other blocks return false. In a cluster, a `cluster_wait`
/// must follow.
__device__ __forceinline__ bool finish(u32 k, const Team& team, SelectShared& shared) {
  team.sync();
  u32 taken = shared.taken;
  if (!team.is_solo()) {
    // A block's shared memory goes when it exits, so the others stay until the leader has read theirs.
    if (team.is_leader()) taken = gather_picks(team, shared);
    cluster_arrive_relaxed();
    if (!team.is_leader()) return false;
  }
  rank_ties(taken, k, shared);
  return true;
}

}  // namespace kjit::kernels
