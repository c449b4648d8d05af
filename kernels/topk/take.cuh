#pragma once

// Collects a block's winners and ties in shared memory, once the threshold bin is known.

#include <kjit/topk/binning.cuh>

namespace kjit::kernels {

constexpr u32 kWordBytes = sizeof(u32);

/// `shared.taken` counts winners and ties together, so that one atomic or one scan serves both.
constexpr u32 kOneWinner = 1U << 16;
__device__ inline u32 winners_in(u32 taken) { return taken / kOneWinner; }
__device__ inline u32 ties_in(u32 taken) { return taken % kOneWinner; }

/// Clears the highest bit, and returns its number.
__device__ inline u32 pop_bit(u32& mask) {
  const u32 bit = log2_of(mask);
  mask ^= 1U << bit;
  return bit;
}

/// Stores the positions of the elements in `mask`, one after another: by a loop where they are few, and else
/// predicated.
template <class Batch>
__device__ __forceinline__ void store_positions(const Batch& group, u32 mask, u32 place) {
  constexpr int kFew = 4;
  // The loop has fewer instructions but a longer chain, so it pays only with enough warps to hide that.
  constexpr u32 kLatencyBoundBlock = 256;
  if (Batch::kSize > kFew && blockDim.x > kLatencyBoundBlock && __all_sync(kAllLanes, __popc(mask) <= kFew)) {
#pragma unroll 1
    for (; mask != 0; place += kWordBytes) shared_store(place, group.position(pop_bit(mask)));
    return;
  }
  // Each store has an address register of its own, so that none waits for the one before to have read it.
  u32 places[Batch::kSize];
#pragma unroll
  for (u32 index = 0; index < Batch::kSize; ++index) {
    places[index] = place;
    place += (mask >> index & 1) * kWordBytes;
  }
#pragma unroll
  for (u32 index = 0; index < Batch::kSize; ++index) {
    if ((mask >> index & 1) != 0) shared_store(places[index], group.position(index));
  }
}

/// Takes the elements of the better bins as winners, and sets those of the threshold bin aside as ties.
template <class Source, class Binning>
__device__ __forceinline__ void take(Source& source, const Binning& binning, u32 cut_bin, SelectShared& shared) {
  const float cut = shifted(cut_bin);
  const u32 first_place = shared_address(shared.picked);
  source.for_each([&]<class Batch>(const Batch& group) {
    const auto bin = [&](u32 index) { return binning.shifted_bin(group.scores[index], group.position(index)); };
    const u32 winners = mask_of<Batch::kSize>([&](u32 index) { return __saturatef(cut - bin(index)); });
    u32 ties = mask_of<Batch::kSize>([&](u32 index) { return bin(index) == cut ? 1.0F : 0.0F; });

    // With every lane adding to one address, ptxas makes this a warp scan and a single atomic. An atomic for each
    // element would be much slower, since ptxas branches around a conditional one and waits for it.
    const u32 before = atomicAdd(&shared.taken, __popc(winners) * kOneWinner + __popc(ties));
    store_positions(group, winners, first_place + winners_in(before) * kWordBytes);
#pragma unroll 1
    for (u32 tie = ties_in(before); ties != 0; ++tie) {
      const u32 index = pop_bit(ties);
      shared.ties[tie] = rank_of(pick(group.scores, index), group.position(index));
    }
  });
}

}  // namespace kjit::kernels
