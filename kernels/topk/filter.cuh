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

  /// The same bar for bf16 scores, in values of that type.
  __device__ void round_up_to_bf16() {
    const auto round_up = [](float score) {
      const u32 bits = __float_as_uint(score == score ? score : __uint_as_float(0x7FFF0000));
      return __uint_as_float((score > 0.0F ? bits + 0xFFFF : bits) & 0xFFFF0000);
    };
    score_ = round_up(score_);
    next_score_ = round_up(next_score_);
  }

  /// The least score that passes, in the tile that starts at this position.
  __device__ float at(u32 position) const { return position <= position_ ? score_ : next_score_; }

 private:
  float score_;
  float next_score_;
  u32 position_;
};

/// One sample is taken from every 2^this scores: some 500 in all, and more if the team's buffers could overflow with
/// fewer. A sample costs a DRAM access of its own, and a coarser bar lets more survive.
template <class Score>
__device__ u32 sample_shift(const TopkParams& p, u32 length, const Team& team) {
  constexpr u32 kSampleBits = 9;
  const u32 length_bits = log2_of(length - 1) + 1;
  // A team spreads the ties at the bar over its buffers, if each can hold a whole chunk.
  const u32 for_ties = kMaxSampleShift + (kPerWord<Score> == 1 ? log2_of(team.size) / 2 : 0);
  const u32 for_survivors = min(p.sample_shift + log2_of(team.size), for_ties);
  const u32 for_samples = length_bits - min(length_bits, log2_of(p.candidates));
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
template <class Score>
__device__ u32 take_samples(const Score* scores, u32 length, u32 shift, const Candidates& candidates) {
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
      bits[each] = kPerWord<Score> == 1 && shift >= kSparseShift
                       ? load_with_line(scores + position)
                       : load_global<sizeof(Score)>(scores + position).words[0];
      candidates.positions[index] = position;
    }
#pragma unroll
    for (u32 each = 0; each < kQuad; ++each) {
      const u32 index = first + each * blockDim.x;
      if (index < count) candidates.scores[index] = __float_as_uint(score_in<Score>(bits[each], false));
    }
  }
  return count;
}

/// About the rank of the sample at this place. It needs no more than the threshold bin, unless that is crowded.
///
/// The order in which threads run has no effect on it. So each block of a team finds the same bar on its own, which is
/// faster than sharing the samples out.
template <class Score>
__device__ __forceinline__ Bar find_bar(const Buffer<Score>& samples, Interval interval, u32 place,
                                        SelectShared& shared) {
  constexpr u32 kFewSamples = 8;
  const ScoreBinning binning(interval);
  const Cut cut = count_and_cut(samples, binning, place, 0, Team::solo(), shared);
  return Bar(cut.count <= kFewSamples ? binning.floor_of(cut.bin)
                                      : split_crowd(samples.elements(), binning, place, kFewSamples, Team::solo()));
}

template <class Score>
__device__ __forceinline__ void keep_survivors(StreamShare<Score>& row, u32 length, Bar bar,
                                               const Candidates& candidates, u32& survivors) {
  // Picking a score out of the registers takes some 30 instructions, and passing over a tile of fp32 takes 85.
  constexpr int kFewSurvivors = 3;
  const u32 first_score = shared_address(candidates.scores);
  const u32 to_position = shared_address(candidates.positions) - first_score;
  if constexpr (kPerWord<Score> == 2) bar.round_up_to_bf16();
  row.stream(length, [&](const StreamTile<Score>& tile) {
    u32 passed = tile.reaching(bar.at(max(tile.warp_start, 0)));
    const bool has_many = kPerWord<Score> == 1 && __any_sync(kAllLanes, __popc(passed) > kFewSurvivors);
    // In a long row few lanes have a survivor. An atomic each is then faster than a scan over the warp.
    if (passed == 0) return;
    const u32 first = atomicAdd(&survivors, __popc(passed));
    if (first + __popc(passed) > candidates.capacity) return;
    u32 place = first_score + first * kWordBytes;
    const auto keep = [&](float score, u32 element) {
      shared_store(place, __float_as_uint(score));
      shared_store(place + to_position, tile.position(element));
      place += kWordBytes;
    };
    if (has_many) {
#pragma unroll
      for (u32 element = 0; element < StreamTile<Score>::kSize; ++element) {
        if ((passed >> element & 1) != 0) keep(tile.score(element), element);
      }
    } else {
#pragma unroll 1
      while (passed != 0) {
        const u32 element = pop_bit(passed);
        keep(tile.pick_score(element), element);
      }
    }
  });
}

struct Filtered {
  bool has_top_k;     ///< Whether the row's top k are sure to be among the survivors.
  u32 survivors;      ///< In this block.
  Interval interval;  ///< Where the k-th is likely to lie.
};

/// Leaves each block's survivors in its buffer. It begins and ends with a cleared selection.
template <class Score>
__device__ __forceinline__ Filtered filter_row(const TopkParams& p, const Score* scores, u32 length, u32 k,
                                               const Team& team, const Candidates& candidates, SelectShared& shared) {
  // The k-th score can lie above the best sample, but hardly ever this many times as far from the bar.
  constexpr float kStretch = 4;
  const u32 shift = sample_shift<Score>(p, length, team);
  const Buffer<Score> samples(candidates, take_samples(scores, length, shift, candidates));
  StreamShare<Score>(scores, team).prefetch(0, length);  // This keeps DRAM busy while the bar is being found.
  if (threadIdx.x == 0) shared.survivors = 0;
  __syncthreads();

  Extremes seen;
  samples.for_each([&](const Group<kQuad>& quad) { seen.add(quad); });
  const Bar bar = find_bar(samples, block_interval(seen, shared.score_range), bar_place(shift, k), shared);
  const Interval sampled = interval_in(shared.score_range);  // Again, since registers are short in between.
  const Interval above_bar = Interval{bar.at(0), sampled.least + sampled.span - bar.at(0)}.stretched(kStretch);
  __syncthreads();
  clear_selection(shared);
  StreamShare<Score> row(scores, team);
  keep_survivors(row, length, bar, candidates, shared.survivors);
  __syncthreads();

  const u32 own = shared.survivors;
  if (team.is_solo()) return {own >= k && own <= candidates.capacity, own, above_bar};
  const u32 count = gather_survivors(own, team, shared);
  return {__reduce_add_sync(kAllLanes, count) >= k && warp_max(count) <= candidates.capacity, own, above_bar};
}

}  // namespace kjit::kernels
