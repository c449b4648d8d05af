#pragma once

// Scores in a thread's registers.

#include <kjit/topk/params.h>

#include <kjit/common/floats.cuh>
#include <kjit/common/warp.cuh>
#include <kjit/topk/rank.cuh>

namespace kjit::kernels {

constexpr u32 kWordBytes = sizeof(u32);
/// Words in one 16-byte access.
constexpr u32 kQuad = 4;

/// `Score` is float or Bf16.
template <class Score>
constexpr u32 kPerWord = kWordBytes / sizeof(Score);
template <class Score>
constexpr u32 kPerVector = kQuad * kPerWord<Score>;
template <class Score>
constexpr u32 kPerLine = 32 * kPerWord<Score>;

template <class Score>
__device__ __forceinline__ float score_in(u32 word, bool is_second) {
  return kPerWord<Score> == 1 ? __uint_as_float(word) : Bf16::unpack(word, is_second);
}

/// The bits of one score, at the low end.
template <class Score>
__device__ __forceinline__ u32 bits_at(const Score* score) {
  return *reinterpret_cast<const Bytes<sizeof(Score)>::Word*>(score);
}

/// An array's element by a run-time index, without moving the array out of registers. The index wraps.
template <class T, u32 kSize>
__device__ __forceinline__ T pick(const T (&values)[kSize], u32 index) {
  if constexpr (kSize == 1) {
    return values[0];
  } else {
    T halved[kSize / 2];
#pragma unroll
    for (u32 each = 0; each < kSize / 2; ++each)
      halved[each] = (index & kSize / 2) != 0 ? values[kSize / 2 + each] : values[each];
    return pick(halved, index);
  }
}

/// Adding this to a small whole number leaves the number in the float's low bits.
constexpr float kIntegerShift = 0x1p23F;

/// Bit i is `flag(i)`, which is 0.0 or 1.0. The sum runs on the float pipe, at twice the rate of the integer one.
template <u32 kSize, class Flag>
__device__ __forceinline__ u32 mask_of(Flag flag) {
  float mask = kIntegerShift;
#pragma unroll
  for (u32 index = 0; index < kSize; ++index) mask = __fmaf_rn(flag(index), static_cast<float>(1U << index), mask);
  return __float_as_uint(mask) & ((1U << kSize) - 1);
}

/// A thread's part of the consecutive scores that its warp takes at a time. Element i is in word `i % kWords`.
///
/// Tiles lie at multiples of 16 bytes, so the first of a row may start before position 0. What is outside the row is
/// NaN, at a position that as a u32 is past all real ones.
template <class Score, u32 kWords>
struct Tile {
  static constexpr u32 kSize = kWords * kPerWord<Score>;
  static constexpr i32 kWarpScores = kSize * kWarpSize;

  __device__ static constexpr u32 offset(u32 element) {
    return element % kWords / kQuad * kPerVector<Score> * kWarpSize + element % kQuad * kPerWord<Score> +
           (kPerWord<Score> == 1 ? 0 : element / kWords);
  }
  __device__ u32 position(u32 element) const { return warp_start + lane_id() * kPerVector<Score> + offset(element); }

  /// The first is for an element known at compile time.
  __device__ float score(u32 element) const { return score_in<Score>(words[element % kWords], element >= kWords); }
  __device__ float pick_score(u32 element) const { return score_in<Score>(pick(words, element), element >= kWords); }

  /// A mask of the elements that reach a bar, which must be a value of their type.
  __device__ u32 reaching(float bar) const {
    if constexpr (kPerWord<Score> == 1) {
      return mask_of<kSize>([&](u32 element) { return score(element) >= bar ? 1.0F : 0.0F; });
    } else {
      static_assert(kSize == 32, "each half of the mask stands for that half of the words");
      const u32 bars = __float_as_uint(bar) >> 16 | __float_as_uint(bar);
      u32 mask = 0;
#pragma unroll
      for (u32 word = 0; word < kWords; ++word) mask |= bf16_pair_at_least(words[word], bars) & 0x10001U << word;
      return mask;
    }
  }

  __device__ bool is_within(u32 length) const {
    return warp_start >= 0 && warp_start + kWarpScores <= static_cast<i32>(length);
  }

  template <bool kReadOnce>
  __device__ void load_whole(const Score* scores) {
    const Score* start = scores + position(0);
#pragma unroll
    for (u32 first = 0; first < kWords; first += kQuad) {
      const Bytes<16> bits = kReadOnce ? load_streaming(start + offset(first)) : load_global<16>(start + offset(first));
#pragma unroll
      for (u32 index = 0; index < kQuad; ++index) words[first + index] = bits.words[index];
    }
  }

  /// A tile at either end of a row is loaded word by word.
  template <bool kReadOnce>
  __device__ void load(const Score* scores, u32 length) {
    if (is_within(length)) [[likely]]
      return load_whole<kReadOnce>(scores);
    const Score* start = scores + static_cast<i32>(position(0));
    constexpr u32 kNans = 0x7FFF7FFF;  // As one fp32, or two bf16.
#pragma unroll
    for (u32 word = 0; word < kWords; ++word) {
      const bool is_inside = position(word) < length - (kPerWord<Score> - 1);
      words[word] = is_inside ? *reinterpret_cast<const u32*>(start + offset(word)) : kNans;
    }
    if constexpr (kPerWord<Score> == 2) {
      // The row's first and last score may each share a word with one outside it.
      const u32 first = bits_at(scores) << 16 | (kNans & 0xFFFF);
      const u32 last = bits_at(scores + length - 1) | (kNans & 0xFFFF0000);
#pragma unroll
      for (u32 word = 0; word < kWords; ++word) {
        if (word < kQuad && position(word) == ~0U) words[word] = first;
        if (position(word) == length - 1) words[word] = last;
      }
    }
  }

  u32 words[kWords];
  i32 warp_start;
};

/// Elements from anywhere in a row.
template <u32 kElements>
struct Group {
  static constexpr u32 kSize = kElements;

  __device__ u32 position(u32 element) const { return pick(positions, element); }
  __device__ float score(u32 element) const { return scores[element]; }
  __device__ float pick_score(u32 element) const { return pick(scores, element); }

  float scores[kSize];
  u32 positions[kSize];
};

}  // namespace kjit::kernels
