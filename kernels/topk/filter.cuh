#pragma once

// A long row is read once. Samples give a bar that somewhat more than k elements should pass; those that do are kept in
// shared memory, and selected from.
//
// The bar is a rank, so what passes is always the row's best so many. If they number k or more and all fit, the top k
// are among them. The samples thus decide only the speed: when the count is off, the caller selects from the row
// itself.

#include <kjit/topk/select.cuh>

namespace kjit::kernels {

/// Passes the scores above one value, and those equal to it up to one position.
class Bar {
 public:
  /// A bar at NaN passes nothing.
  __device__ explicit Bar(u64 rank)
      : score_(score_of(static_cast<u32>(rank >> 32))),
        next_score_(score_ == score_ ? score_of(static_cast<u32>(rank >> 32) + 1) : score_),
        position_(~static_cast<u32>(rank)) {}

  /// The least score that passes, in the tile that starts at this position.
  __device__ float at(u32 position) const { return position <= position_ ? score_ : next_score_; }

 private:
  float score_;
  float next_score_;
  u32 position_;
};

/// One sample is taken from every 2^this scores: some 500 in all, and more if the team's buffers could overflow with
/// fewer. A sample costs a DRAM access of its own, and a coarser bar lets more survive.
__device__ inline u32 sample_shift(u32 length, u32 k, const Team& team, u32 capacity) {
  constexpr u32 kSampleBits = 9;
  // Ties at the bar survive from the row's start, so one block's buffer must be able to hold them all.
  constexpr u32 kCoarsest = 8;
  constexpr u32 kSmallK = 768;
  const u32 length_bits = log2_of(length - 1) + 1;
  const bool is_tight = k > kSmallK && capacity * team.size <= kMaxCandidates;
  const u32 for_survivors = is_tight ? kCoarsest - 1 : kCoarsest;
  const u32 for_samples = length_bits - min(length_bits, log2_of(capacity));
  return max(min(length_bits - kSampleBits, for_survivors), for_samples);
}

/// The number of samples among the row's top k is about Poisson. The bar is the sample that this number reaches only
/// about once in 100,000 rows, whatever the scores' distribution.
__device__ inline u32 bar_place(u32 shift, u32 k) {
  const float expected = __fdividef(static_cast<float>(k), static_cast<float>(1U << shift));
  return static_cast<u32>(expected + 4.3F * expected * rsqrtf(expected) + 4.0F);
}

/// Fills the buffer with the samples, and returns their number. The offsets are scrambled, so that no period in the
/// scores can hide from them. Neighbours are often alike, and would add little.
__device__ inline u32 take_samples(const float* scores, u32 length, u32 shift, const Candidates& candidates) {
  // From here on the samples' lines are few enough to wait in L2 for the pass that reads them again.
  constexpr u32 kSparseShift = 7;
  const u32 count = length >> shift;
#pragma unroll 1
  for (u32 first = threadIdx.x; first < count; first += kQuad * blockDim.x) {
    u32 bits[kQuad];
#pragma unroll
    for (u32 each = 0; each < kQuad; ++each) {
      const u32 index = first + each * blockDim.x;
      const u32 position = index << shift | index * index * 0x9E3779B9U >> (32 - shift);
      if (index >= count) continue;
      bits[each] =
          shift >= kSparseShift ? load_with_line(scores + position) : load_global<4>(scores + position).words[0];
      candidates.positions[index] = position;
    }
#pragma unroll
    for (u32 each = 0; each < kQuad; ++each) {
      const u32 index = first + each * blockDim.x;
      if (index < count) candidates.scores[index] = bits[each];
    }
  }
  return count;
}

/// About the rank of the sample at this place. It needs no more than the threshold bin, unless that is crowded.
///
/// The order in which threads run has no effect on it. So each block of a team finds the same bar on its own, which is
/// faster than sharing the samples out.
__device__ __forceinline__ Bar find_bar(const Buffer& samples, Interval interval, u32 place, SelectShared& shared) {
  constexpr u32 kFewSamples = 8;
  const ScoreBinning binning(interval);
  const Cut cut = count_and_cut(samples, binning, place, Team::solo(), shared);
  return Bar(cut.count <= kFewSamples ? binning.floor_of(cut.bin)
                                      : split_crowd(samples.elements(), binning, place, kFewSamples, Team::solo()));
}

__device__ __forceinline__ void keep_survivors(RowShare<true>& row, const Bar& bar, const Candidates& candidates,
                                               u32& survivors) {
  const u32 first_score = shared_address(candidates.scores);
  const u32 to_position = shared_address(candidates.positions) - first_score;
  row.stream([&](const Tile& tile) {
    const float least = bar.at(tile.warp_start);
    u32 passed = mask_of<Tile::kSize>([&](u32 element) { return tile.scores[element] >= least ? 1.0F : 0.0F; });
    // Few lanes have a survivor, and few of those a second. An atomic each is then faster than a scan over the warp.
    if (passed == 0) return;
    const u32 first = atomicAdd(&survivors, __popc(passed));
    if (first + __popc(passed) > candidates.capacity) return;
    u32 place = first_score + first * kWordBytes;
#pragma unroll 1
    for (; passed != 0; place += kWordBytes) {
      const u32 element = pop_bit(passed);
      shared_store(place, __float_as_uint(pick(tile.scores, element)));
      shared_store(place + to_position, tile.position(element));
    }
  });
}

struct Filtered {
  bool has_top_k;     ///< Whether the row's top k are sure to be among the survivors.
  Interval interval;  ///< Where the k-th is likely to lie.
};

/// Leaves each block's survivors in its buffer. It begins and ends with a cleared selection.
__device__ __forceinline__ Filtered filter_row(const float* scores, u32 length, u32 k, const Team& team,
                                               const Candidates& candidates, SelectShared& shared) {
  // The k-th score can lie above the best sample, but hardly ever this many times as far from the bar.
  constexpr float kStretch = 4;
  const u32 shift = sample_shift(length, k, team, candidates.capacity);
  const Buffer samples(candidates, take_samples(scores, length, shift, candidates));
  // A line for each thread keeps DRAM busy while the bar is being found: the block's first chunk, and if alone its
  // second.
  const u32 first = team.rank * blockDim.x * Tile::kSize + threadIdx.x * kLineScores;
  if (first < length && (team.is_solo() || threadIdx.x < blockDim.x / 2)) prefetch_l2(scores + first);
  if (threadIdx.x == 0) shared.survivors = 0;
  __syncthreads();

  Extremes seen;
  samples.for_each([&](const Group<kQuad>& quad) { seen.add(quad); });
  const Interval sampled = block_interval(seen, shared.score_range);
  const Bar bar = find_bar(samples, sampled, bar_place(shift, k), shared);
  const Interval above_bar = Interval{bar.at(0), sampled.least + sampled.span - bar.at(0)}.stretched(kStretch);
  __syncthreads();
  clear_selection(shared);
  RowShare<true> row(scores, team.rank);
  row.open(length, team);
  keep_survivors(row, bar, candidates, shared.survivors);
  team.sync();

  if (team.is_solo()) return {shared.survivors >= k && shared.survivors <= candidates.capacity, above_bar};
  const u32 count = team.share(shared.survivors, shared.team_counts);
  return {__reduce_add_sync(kAllLanes, count) >= k && warp_max(count) <= candidates.capacity, above_bar};
}

}  // namespace kjit::kernels
