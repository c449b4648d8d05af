#pragma once

// The two things that get selected from: a row in global memory, and a buffer of candidates in shared memory.
//
// `for_each(visit)` shows the block's threads every element once, several at a time. What is left of a last group is
// NaN at positions past all real ones. That ranks below every real element, so no phase needs a bounds check.

#include <kjit/topk/rank.cuh>
#include <kjit/topk/team.cuh>

namespace kjit::kernels {

/// Scores in one 16-byte access.
constexpr u32 kQuad = 4;
/// Scores in one cache line.
constexpr u32 kLineScores = 32;

/// An array's element by a run-time index, without moving the array out of registers.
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

/// A thread's part of the 512 consecutive scores that its warp takes at a time. Four 16-byte loads in flight per thread
/// keep DRAM busy from one block on each multiprocessor.
struct Tile {
  static constexpr u32 kSize = 4 * kQuad;
  static constexpr u32 kWarpScores = kSize * kWarpSize;

  __device__ static constexpr u32 offset(u32 element) { return element / kQuad * kQuad * kWarpSize + element % kQuad; }
  __device__ u32 position(u32 element) const { return warp_start + lane_id() * kQuad + offset(element); }

  float scores[kSize];
  u32 warp_start;
};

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

template <u32 kElements>
struct Group {
  static constexpr u32 kSize = kElements;

  __device__ u32 position(u32 element) const { return pick(positions, element); }

  float scores[kSize];
  u32 positions[kSize];
};

/// Either source through generic pointers, so that one copy of the code serves the rounds that seldom run.
struct Elements {
  /// More at a time hides more latency. From sm_100 on, eight don't fit the registers.
#if __CUDA_ARCH__ >= 1000
  static constexpr u32 kGroup = 4;
#else
  static constexpr u32 kGroup = 8;
#endif

  /// Whole warps visit their groups.
  template <class Visit>
  __device__ __forceinline__ void for_each(Visit visit) const {
#pragma unroll 1
    for (u32 tile = begin; tile < end; tile += step) {
#pragma unroll 1
      for (u32 start = tile; start < min(tile + Tile::kWarpScores, end); start += kGroup * kWarpSize) {
        Group<kGroup> group{};
#pragma unroll
        for (u32 each = 0; each < kGroup; ++each) {
          const u32 index = start + each * kWarpSize + lane_id();
          group.scores[each] = score_at(index);
          group.positions[each] = index >= end ? kMaxTopkWidth : positions != nullptr ? positions[index] : index;
        }
        visit(group);
      }
    }
  }

  /// One of the warp's scores for each lane.
  __device__ float glimpse() const { return score_at(begin + lane_id() * Tile::kSize); }
  __device__ float score_at(u32 index) const { return index < end ? __uint_as_float(scores[index]) : not_a_number(); }

  const u32* scores;
  const u32* positions;  ///< Null where an element's index is its position.
  u32 begin;             ///< The warp has the tiles that start at `begin`, `begin + step` and so on.
  u32 step;
  u32 end;
};

/// A block's share of a row. The row is cut into chunks of one tile for each warp, which the team's blocks take in
/// turn. The last tile visited stays in registers, and the next pass starts from it.
template <bool kReadOnce>
class RowShare {
 public:
  __device__ RowShare(const float* scores, u32 rank)
      : scores_(scores),
        is_aligned_(reinterpret_cast<u64>(scores) % sizeof(Bytes<16>) == 0),
        // The shuffle shows ptxas that the branches on it are the same for the whole warp.
        begin_(__shfl_sync(kAllLanes, (rank * warp_count() + warp_id()) * Tile::kWarpScores, 0)),
        tile_{{}, begin_} {}

  /// Requests the first tile if it lies below `eager`, which must be readable.
  __device__ void request_eagerly(u32 eager) {
    eager_ = eager;
    if (is_whole(tile_, eager)) load_whole(tile_);
  }

  /// Requests the first tile, unless `request_eagerly` got the right one.
  __device__ void open(u32 length, const Team& team) {
    end_ = length;
    step_ = team.size * blockDim.x * Tile::kSize;
    if (!is_whole(tile_, min(eager_, length)) && begin_ < length) load(tile_);
  }

  /// Whole warps visit a tile.
  template <class Visit>
  __device__ __forceinline__ void for_each(Visit visit) {
#pragma unroll 1
    for (u32 done = begin_; done < end_; done += step_) {
      if (done != begin_) [[unlikely]] {
        tile_.warp_start = tile_.warp_start + step_ < end_ ? tile_.warp_start + step_ : begin_;
        load(tile_);
      }
      visit(tile_);
    }
  }

  /// The same for a single pass, which uses the share up, with the next tile on its way meanwhile. That speeds a long
  /// row up by a sixth where DRAM has time to spare, but would cost a row of one tile 5%.
  template <class Visit>
  __device__ __forceinline__ void stream(Visit visit) {
#pragma unroll 1
    while (tile_.warp_start < end_) {
      const Tile current = tile_;
      tile_.warp_start += step_;
      if (tile_.warp_start < end_) load(tile_);
      visit(current);
    }
  }

  /// One in four of the thread's scores in the first tile.
  __device__ Group<kQuad> first_quarter() const {
    Group<kQuad> quad{};
#pragma unroll
    for (u32 index = 0; index < kQuad; ++index)
      quad.scores[index] = begin_ < end_ ? tile_.scores[index * kQuad] : not_a_number();
    return quad;
  }

  __device__ Elements elements() const { return {reinterpret_cast<const u32*>(scores_), nullptr, begin_, step_, end_}; }

 private:
  __device__ bool is_whole(const Tile& tile, u32 end) const {
    return is_aligned_ && tile.warp_start + Tile::kWarpScores <= end;
  }

  __device__ void load_whole(Tile& tile) const {
    const float* start = scores_ + tile.position(0);
#pragma unroll
    for (u32 first = 0; first < Tile::kSize; first += kQuad) {
      const float* address = start + Tile::offset(first);
      const Bytes<16> bits = kReadOnce ? load_streaming(address) : load_global<16>(address);
#pragma unroll
      for (u32 index = 0; index < kQuad; ++index) tile.scores[first + index] = __uint_as_float(bits.words[index]);
    }
  }

  /// A row's last tile, and all those of a row that isn't aligned to 16 bytes, are loaded score by score.
  __device__ void load(Tile& tile) const {
    if (is_whole(tile, end_)) [[likely]]
      return load_whole(tile);
    const float* start = scores_ + tile.position(0);
    const i32 left = static_cast<i32>(end_ - tile.position(0));
#pragma unroll
    for (u32 element = 0; element < Tile::kSize; ++element) {
      tile.scores[element] =
          static_cast<i32>(Tile::offset(element)) < left ? start[Tile::offset(element)] : not_a_number();
    }
  }

  const float* scores_;
  bool is_aligned_;
  u32 begin_;
  Tile tile_;
  u32 eager_ = 0;
  u32 end_ = 0;
  u32 step_ = 0;
};

/// Samples or survivors, in shared memory.
struct Candidates {
  __device__ Candidates(SelectShared& shared, u32 room)
      : scores(reinterpret_cast<u32*>(&shared + 1)), positions(scores + room), capacity(room) {}

  u32* scores;  ///< Their bits.
  u32* positions;
  u32 capacity;
};

/// The first of the candidates.
class Buffer {
 public:
  __device__ Buffer(const Candidates& candidates, u32 count) : candidates_(candidates), count_(count) {}

  /// Whole warps visit their quads.
  template <class Visit>
  __device__ __forceinline__ void for_each(Visit visit) const {
#pragma unroll 1
    for (u32 first = threadIdx.x * kQuad; first - lane_id() * kQuad < count_; first += blockDim.x * kQuad) {
      const Bytes<16> scores = *reinterpret_cast<const Bytes<16>*>(candidates_.scores + first);
      const Bytes<16> positions = *reinterpret_cast<const Bytes<16>*>(candidates_.positions + first);
      Group<kQuad> quad{};
#pragma unroll
      for (u32 index = 0; index < kQuad; ++index) {
        const bool is_real = first + index < count_;
        quad.scores[index] = is_real ? __uint_as_float(scores.words[index]) : not_a_number();
        quad.positions[index] = is_real ? positions.words[index] : kMaxTopkWidth;
      }
      visit(quad);
    }
  }

  __device__ Elements elements() const {
    return {candidates_.scores, candidates_.positions, warp_id() * Tile::kWarpScores, blockDim.x * Tile::kSize, count_};
  }

 private:
  Candidates candidates_;
  u32 count_;
};

}  // namespace kjit::kernels
