#pragma once

// From each block's winners and ties to the row's outputs. Each block writes its own winners, and the leader ranks the
// team's ties.

#include <kjit/topk/output.cuh>
#include <kjit/topk/take.cuh>

namespace kjit::kernels {

/// This many lanes take a tie, and between them count the ties that beat it.
constexpr u32 kTieLanes = 4;

/// Fills the slots from the last winner up to k with the best ties. The block's last warps do it.
__device__ __forceinline__ void rank_ties(const TopkParams& p, const Output& output, const Cut& cut, u32 k,
                                          const Team& team, SelectShared& shared) {
#pragma unroll 1
  for (u32 thread = blockDim.x - 1 - threadIdx.x; (thread & ~(kWarpSize - 1)) < cut.count * kTieLanes;
       thread += blockDim.x) {
    if (!team.is_solo()) await_mail(shared.mailboxes[kTiesMail], 0);
    const u32 tie = thread / kTieLanes;
    const u64 own = tie < cut.count ? shared.ties[tie] : 0;
    const u32 position = ~static_cast<u32>(own);
    // The lookup is under way while the tie is ranked.
    const u32 page = position < output.length ? page_of(p.page, position) : 0;
    const u32 entry = output.table != nullptr ? load_global<4>(output.table + page).words[0] : shared.pages[page];
    u32 better = 0;
#pragma unroll 1
    for (u32 first = thread % kTieLanes; first < cut.count; first += kTieLanes * kQuad) {
#pragma unroll
      for (u32 each = 0; each < kQuad; ++each) {
        const u32 other = first + each * kTieLanes;
        better += static_cast<u32>(other < cut.count) & static_cast<u32>(shared.ties[other] > own);
      }
    }
#pragma unroll
    for (u32 distance = 1; distance < kTieLanes; distance *= 2) better += __shfl_xor_sync(kAllLanes, better, distance);
    const u32 slot = cut.above + better;
    if (thread % kTieLanes != 0 || tie >= cut.count || slot >= k) continue;
    if (p.sorted) {
      picks_in(shared)[slot] = position;
    } else {
      row_of(p.out, output.row)[slot] = through_page(p.page, entry, position);
      if (p.out_raw.data != nullptr) row_of(p.out_raw, output.row)[slot] = position;
    }
  }
}

/// Moves the winners in these slots to the leader.
__device__ inline void send_winners_to_leader(u32 first, u32 end, const Team& team, SelectShared& shared) {
  u32* leaders = team.in_member(0, picks_in(shared));
#pragma unroll 1
  for (u32 slot = first + threadIdx.x; slot < end && !team.is_leader(); slot += blockDim.x)
    leaders[slot] = picks_in(shared)[slot];
  cluster_sync();
}

__device__ __forceinline__ void finish(const TopkParams& p, u32 k, const Team& team, SelectShared& shared) {
  await_async_copies();
  __syncthreads();
  const Output output = shared.output;
  const Cut cut = shared.cut;
  const u32 taken = shared.taken;
  if (team.is_leader()) {
    if (!team.is_solo() && threadIdx.x == 0)
      expect_mail(shared.mailboxes[kTiesMail], (cut.count - ties_in(taken)) * sizeof(u64));
    rank_ties(p, output, cut, k, team, shared);
  }

  const u32 first = winners_in(cut.earlier);
  u32 end = winners_in(taken);
  if (p.sorted) [[unlikely]] {
    if (!team.is_solo()) send_winners_to_leader(first, end, team, shared);
    if (!team.is_leader()) return;
    end = k;
    sort_positions(picks_in(shared), k);
  }
  const auto picked = [&](u32 slot) { return picks_in(shared)[slot]; };
  if (output.table == nullptr) {
    write_slots<false>(p, output.row, shared.pages, first, end, end, picked);
  } else {
    write_slots<false>(p, output.row, output.table, first, end, end, picked);
  }
}

}  // namespace kjit::kernels
