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

/// Stores the positions of the elements in `mask`, one after another.
template <class Batch>
__device__ __forceinline__ void store_few_positions(const Batch& group, u32 mask, u32 place) {
#pragma unroll 1
  for (; mask != 0; place += kWordBytes) shared_store(place, group.position(pop_bit(mask)));
}

/// The same with no loop, in a time that doesn't grow with their number.
template <class Batch>
__device__ __forceinline__ void store_many_positions(const Batch& group, u32 mask, u32 place) {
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

/// Takes the elements of the better bins as winners, and sets those of the threshold bin aside as ties. `is_sparse` is
/// a guess that many lanes will have neither.
template <class Source, class Binning>
__device__ __forceinline__ void take(Source& source, const Binning& binning, u32 cut_bin, bool is_sparse,
                                     SelectShared& shared) {
  constexpr int kFewWinners = 4;
  const float cut = shifted(cut_bin);
  const u32 first_place = shared_address(shared.picked);
  source.for_each([&]<class Batch>(const Batch& group) {
    const auto bin = [&](u32 index) { return binning.shifted_bin(group.scores[index], group.position(index)); };
    const u32 winners = mask_of<Batch::kSize>([&](u32 index) { return __saturatef(cut - bin(index)); });
    u32 ties = mask_of<Batch::kSize>([&](u32 index) { return bin(index) == cut ? 1.0F : 0.0F; });

    const bool has_few = is_sparse && __all_sync(kAllLanes, __popc(winners) <= kFewWinners);
    if (is_sparse && (winners | ties) == 0) return;

    // While every lane takes part, ptxas makes this a warp scan and a single atomic. Otherwise each lane has its own,
    // which is faster if they are few. An atomic for each element would be much slower, since ptxas waits for each.
    const u32 before = atomicAdd(&shared.taken, __popc(winners) * kOneWinner + __popc(ties));
    const u32 place = first_place + winners_in(before) * kWordBytes;
    if (has_few) {
      store_few_positions(group, winners, place);
    } else {
      store_many_positions(group, winners, place);
    }
#pragma unroll 1
    for (u32 tie = ties_in(before); ties != 0; ++tie) {
      const u32 index = pop_bit(ties);
      shared.ties[tie] = rank_of(pick(group.scores, index), group.position(index));
    }
  });
}

}  // namespace kjit::kernels
