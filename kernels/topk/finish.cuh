#pragma once

// From each block's winners and ties to the row's outputs.

#include <kjit/topk/output.cuh>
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

/// This many lanes take a tie, and between them count the ties that beat it.
constexpr u32 kTieLanes = 4;

/// Calls `emit(slot, position)` for the ties that fill the slots from the last winner up to k.
template <class Emit>
__device__ __forceinline__ void rank_ties(u32 taken, u32 k, const SelectShared& shared, Emit emit) {
  const u32 ties = ties_in(taken);
#pragma unroll 1
  for (u32 thread = threadIdx.x; thread - lane_id() < ties * kTieLanes; thread += blockDim.x) {
    const u32 tie = thread / kTieLanes;
    const u64 own = tie < ties ? shared.ties[tie] : 0;
    u32 better = 0;
#pragma unroll 1
    for (u32 first = thread % kTieLanes; first < ties; first += kTieLanes * kQuad) {
#pragma unroll
      for (u32 each = 0; each < kQuad; ++each) {
        const u32 other = first + each * kTieLanes;
        better += static_cast<u32>(other < ties) & static_cast<u32>(shared.ties[other] > own);
      }
    }
#pragma unroll
    for (u32 distance = 1; distance < kTieLanes; distance *= 2) better += __shfl_xor_sync(kAllLanes, better, distance);
    const u32 place = winners_in(taken) + better;
    if (thread % kTieLanes == 0 && tie < ties && place < k) emit(place, ~static_cast<u32>(own));
  }
}

/// The first warps rank the ties and write those, while the others write the winners.
__device__ __forceinline__ void write_picks(const TopkParams& p, u32 row, u32 length, u32 k, u32 taken,
                                            SelectShared& shared) {
  const bool has_pages = has_all_pages(p, length);
  rank_ties(taken, k, shared, [&](u32 slot, u32 position) {
    if (p.sorted) {
      shared.picked[slot] = position;
    } else {
      const u32 page = page_of(p.page, position);
      const u32 entry = has_pages ? shared.pages[page] : page_table_of(p, row)[page];
      write_slot(p, row, slot, through_page(p.page, entry, position), position);
    }
  });
  const u32 rankers = (ties_in(taken) * kTieLanes + kWarpSize - 1) & ~(kWarpSize - 1);
  const u32 idle = rankers <= blockDim.x / 4 ? rankers : 0;

  u32 count = winners_in(taken);
  if (p.sorted) {
    count = k;
    sort_positions(shared.picked, k);
  }
  // A batch has one more than two or four slots for each thread, so that one batch does even with some threads idle.
  const auto picked = [&](u32 slot) { return shared.picked[slot]; };
  if (!has_pages) {
    write_row<5>(p, row, page_table_of(p, row), count, count, idle, picked);
  } else if (k <= 2 * blockDim.x) {
    write_row<3>(p, row, shared.pages, count, count, idle, picked);
  } else {
    write_row<5>(p, row, shared.pages, count, count, idle, picked);
  }
}

/// The leader writes the row.
__device__ __forceinline__ void finish(const TopkParams& p, u32 row, u32 length, u32 k, const Team& team,
                                       SelectShared& shared) {
  team.sync();
  if (team.is_leader())
    return write_picks(p, row, length, k, team.is_solo() ? shared.taken : gather_picks(team, shared), shared);
  // A block's shared memory goes when it exits, so the others stay while the leader reads theirs. The leader never
  // arrives: the barrier opens when it has exited, and all its reads with it.
  cluster_arrive_relaxed();
  cluster_wait();
}

}  // namespace kjit::kernels
