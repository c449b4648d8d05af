#pragma once

// Collects a block's winners and ties in shared memory, once the threshold bin is known.

#include <kjit/topk/binning.cuh>

namespace kjit::kernels {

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

/// A mask has two bits for each element: the higher for a winner, and the lower for a tie.
constexpr u32 kWinnerBits = 0xAAAAAAAA;

/// Summing the bits as floats keeps them off the integer pipe, which has half the rate.
template <u32 kSize, class Bin>
__device__ __forceinline__ u32 winners_and_ties(float cut, Bin bin) {
  constexpr u32 kPerFloat = 8;
  u32 mask = 0;
#pragma unroll
  for (u32 first = 0; first < kSize; first += kPerFloat) {
    float bits = kIntegerShift;
#pragma unroll
    for (u32 index = 0; index < min(kSize, kPerFloat); ++index) {
      const float half_for_tie = __saturatef(__fmaf_rn(bin(first + index), -0.5F, __fmaf_rn(cut, 0.5F, 0.5F)));
      bits = __fmaf_rn(half_for_tie, static_cast<float>(2U << 2 * index), bits);
    }
    mask |= (__float_as_uint(bits) & 0xFFFF) << 2 * first;
  }
  return mask;
}

/// Stores the positions of the winners in `mask`, one after another.
template <class Batch>
__device__ __forceinline__ void store_few_positions(const Batch& group, u32 mask, u32 place) {
#pragma unroll 1
  for (; mask != 0; place += kWordBytes) shared_store(place, group.position(pop_bit(mask) / 2));
}

/// The same with no loop, in a time that doesn't grow with their number.
template <class Batch>
__device__ __forceinline__ void store_many_positions(const Batch& group, u32 mask, u32 place) {
  // Each store has an address register of its own, so that none waits for the one before to have read it.
  u32 places[Batch::kSize];
#pragma unroll
  for (u32 index = 0; index < Batch::kSize; ++index) {
    places[index] = place;
    place += (mask >> (2 * index + 1) & 1) * kWordBytes;
  }
#pragma unroll
  for (u32 index = 0; index < Batch::kSize; ++index) {
    if ((mask >> (2 * index + 1) & 1) != 0) shared_store(places[index], group.position(index));
  }
}

/// Takes the elements of the better bins as winners, and gives those of the threshold bin to the leader as ties.
/// `is_sparse` is a guess that many lanes will have neither.
template <class Source, class Binning>
__device__ __forceinline__ void take(Source& source, const Binning& binning, u32 cut_bin, bool is_sparse,
                                     const Team& team, SelectShared& shared) {
  constexpr int kFewWinners = 4;
  const float cut = shifted(cut_bin);
  const u32 first_place = shared_address(picks_in(shared));
  source.for_each([&]<class Batch>(const Batch& group) {
    const auto bin = [&](u32 index) { return binning.shifted_bin(group.score(index), group.position(index)); };
    const u32 mask = winners_and_ties<Batch::kSize>(cut, bin);
    const u32 winners = mask & kWinnerBits;
    u32 ties = mask & ~kWinnerBits;

    const bool has_few = is_sparse && __all_sync(kAllLanes, __popc(winners) <= kFewWinners);
    if (is_sparse && mask == 0) return;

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
      const u32 index = pop_bit(ties) / 2;
      const u64 rank = rank_of(group.pick_score(index), group.position(index));
      if (team.is_leader()) {
        shared.ties[tie] = rank;
      } else {
        team.send(0, &shared.ties[tie], Bytes<8>{static_cast<u32>(rank), static_cast<u32>(rank >> 32)},
                  shared.mailboxes[kTiesMail]);
      }
    }
  });
}

}  // namespace kjit::kernels
