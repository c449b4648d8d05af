#pragma once

// The three things that get selected from: a row, samples of it, and the candidates that survived the filter.
//
// Each has `for_each(visit)`, which shows the block's threads every element once, four at a time. A quad is filled up
// with NaN at positions past all real ones. That ranks below every real element, so no later phase needs a bounds
// check.

#include <kjit/topk/params.h>

#include <kjit/topk/rank.cuh>

namespace kjit::kernels {

constexpr u32 kQuad = 4;

struct Quad {
  float scores[kQuad];
  u32 positions[kQuad];
};

/// The elements `[begin, end)` of a row, in tiles. The first tile stays in registers.
class Row {
 public:
  /// 16-byte loads that a thread has in flight. Four keep DRAM busy from one block on each multiprocessor.
  static constexpr u32 kTileQuads = 4;

  struct Tile {
    float scores[kTileQuads][kQuad];
    u32 start;  ///< This thread's first position.

    __device__ u32 position(u32 quad) const { return start + quad * blockDim.x * kQuad; }
  };

  __device__ explicit Row(const float* scores)
      : scores_(scores), is_aligned_(reinterpret_cast<u64>(scores) % sizeof(Bytes<16>) == 0) {}

  /// Requests the part of the first tile that lies below `eager`, which must be readable.
  __device__ void request_eagerly(u32 eager) {
    first_.start = threadIdx.x * kQuad;
#pragma unroll
    for (u32 quad = 0; quad < kTileQuads; ++quad) {
      if (is_eager(quad, eager)) load_whole(first_, quad);
    }
  }

  /// Sets the range to the whole row, keeping what `request_eagerly(eager)` got of it.
  __device__ void set_length(u32 length, u32 eager) {
    end_ = length;
#pragma unroll
    for (u32 quad = 0; quad < kTileQuads; ++quad) {
      if (!is_eager(quad, min(eager, length))) load(first_, quad);
    }
  }

  /// `begin` is a multiple of 4.
  __device__ void set_range(u32 begin, u32 end) {
    end_ = end;
    load_tile(first_, begin + threadIdx.x * kQuad);
  }

  /// Whole warps visit a tile. What lies past the range is NaN.
  template <class Visit>
  __device__ __forceinline__ void for_each_tile(Visit visit) const {
    const u32 lane_offset = threadIdx.x % kWarpSize * kQuad;
    Tile tile = first_;
#pragma unroll 1
    while (tile.start - lane_offset < end_) {
      visit(tile);
      const u32 next = tile.position(kTileQuads);
      if (next - lane_offset >= end_) break;
      load_tile(tile, next);
    }
  }

  template <class Visit>
  __device__ __forceinline__ void for_each(Visit visit) const {
    for_each_tile([&](const Tile& tile) {
#pragma unroll
      for (u32 quad = 0; quad < kTileQuads; ++quad) {
        const u32 at = tile.position(quad);
        const auto& s = tile.scores[quad];
        if (at >= end_) break;
        visit(Quad{{s[0], s[1], s[2], s[3]}, {at, at + 1, at + 2, at + 3}});
      }
    });
  }

 private:
  __device__ bool is_eager(u32 quad, u32 eager) const { return is_aligned_ && first_.position(quad) + kQuad <= eager; }

  __device__ void load_whole(Tile& tile, u32 quad) const {
    const Bytes<16> bits = load_global<16>(scores_ + tile.position(quad));
#pragma unroll
    for (u32 index = 0; index < kQuad; ++index) tile.scores[quad][index] = __uint_as_float(bits.words[index]);
  }

  __device__ void load(Tile& tile, u32 quad) const {
    const u32 at = tile.position(quad);
    if (is_aligned_ && at + kQuad <= end_) return load_whole(tile, quad);
#pragma unroll
    for (u32 index = 0; index < kQuad; ++index) {
      tile.scores[quad][index] = not_a_number();
      if (at + index < end_) tile.scores[quad][index] = __uint_as_float(load_global<4>(scores_ + at + index).words[0]);
    }
  }

  __device__ void load_tile(Tile& tile, u32 start) const {
    tile.start = start;
    if (is_aligned_ && tile.position(kTileQuads - 1) + kQuad <= end_) {
#pragma unroll
      for (u32 quad = 0; quad < kTileQuads; ++quad) load_whole(tile, quad);
    } else {
#pragma unroll
      for (u32 quad = 0; quad < kTileQuads; ++quad) load(tile, quad);
    }
  }

  const float* scores_;
  bool is_aligned_;
  u32 end_ = 0;
  Tile first_{};
};

/// One element from each stretch of `stride`, at a scrambled offset so that no period in the scores can hide from it.
/// Single elements, because neighbours are often alike and would add little. A thread keeps its first quad in
/// registers.
class Samples {
 public:
  __device__ Samples(const float* scores, u32 length, u32 stride)
      : scores_(scores), length_(length), stride_(stride), first_(load(threadIdx.x)) {}

  template <class Visit>
  __device__ __forceinline__ void for_each(Visit visit) const {
    Quad quad = first_;
#pragma unroll 1
    for (u32 index = threadIdx.x; quad.positions[0] < length_; quad = load(index += blockDim.x)) visit(quad);
  }

 private:
  __device__ Quad load(u32 quad_index) const {
    Quad quad;
#pragma unroll
    for (u32 index = 0; index < kQuad; ++index) {
      const u32 stretch = quad_index * kQuad + index;
      const u32 at = stretch * stride_ + __umulhi(stretch * stretch * 0x9E3779B9U, stride_);
      quad.positions[index] = at;
      quad.scores[index] = not_a_number();
      if (at < length_) quad.scores[index] = __uint_as_float(load_global<4>(scores_ + at).words[0]);
    }
    return quad;
  }

  const float* scores_;
  u32 length_;
  u32 stride_;
  Quad first_;
};

class Survivors {
 public:
  /// There must be no more than the buffer holds.
  __device__ Survivors(const Candidates& candidates, u32 count) : candidates_(&candidates), count_(count) {}

  template <class Visit>
  __device__ __forceinline__ void for_each(Visit visit) const {
#pragma unroll 1
    for (u32 first = threadIdx.x * kQuad; first < count_; first += blockDim.x * kQuad) {
      const auto scores = *reinterpret_cast<const Bytes<16>*>(&candidates_->scores[first]);
      const auto positions = *reinterpret_cast<const Bytes<16>*>(&candidates_->positions[first]);
      Quad quad;
#pragma unroll
      for (u32 index = 0; index < kQuad; ++index) {
        const bool is_real = first + index < count_;
        quad.scores[index] = is_real ? __uint_as_float(scores.words[index]) : not_a_number();
        quad.positions[index] = is_real ? positions.words[index] : kMaxTopkWidth + index;
      }
      visit(quad);
    }
  }

 private:
  const Candidates* candidates_;
  u32 count_;
};

}  // namespace kjit::kernels
