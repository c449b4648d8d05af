#pragma once

// The two things that get selected from: a row in global memory, and a buffer of candidates in shared memory.
//
// `for_each(visit)` shows the block's threads every element once, several at a time. What is left of a last group is
// NaN at positions past all real ones. That ranks below every real element, so no phase needs a bounds check.

#include <kjit/topk/team.cuh>
#include <kjit/topk/tile.cuh>

namespace kjit::kernels {

template <class Score>
using DirectTile = Tile<Score, kScoresPerThread / kPerWord<Score>>;

/// Four 16-byte loads in flight per thread keep DRAM busy from one block on each multiprocessor.
template <class Score>
using StreamTile = Tile<Score, 4 * kQuad>;

/// Either source through generic pointers, so that one copy of the code serves the rounds that seldom run.
template <class Score>
struct Elements {
  static constexpr i32 kRun = DirectTile<Score>::kWarpScores;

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
    for (i32 run = begin; run < static_cast<i32>(end); run += step) {
#pragma unroll 1
      for (i32 start = run; start < min(run + kRun, static_cast<i32>(end)); start += kGroup * kWarpSize) {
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
  __device__ float glimpse() const { return score_at(begin + lane_id() * kScoresPerThread); }

  __device__ float score_at(u32 index) const {
    if (index >= end) return not_a_number();
    if (kPerWord<Score> == 1 || positions != nullptr) return __uint_as_float(static_cast<const u32*>(scores)[index]);
    return score_in<Score>(bits_at(static_cast<const Score*>(scores) + index), false);
  }

  const void* scores;    ///< A row's are of its own type, and candidates' are fp32.
  const u32* positions;  ///< Null for a row, where an element's index is its position.
  i32 begin;             ///< The warp has the runs that start at `begin`, `begin + step` and so on.
  i32 step;
  u32 end;
};

/// A block's share of a row, which is cut into chunks of one tile for each of eight warps. The team's blocks take the
/// chunks in turn. The last tile visited stays in registers, and the next pass starts from it.
template <class Score, class Part>
class RowShare {
 public:
  __device__ RowShare(const Score* scores, const Team& team)
      : scores_(scores), begin_(first_start(scores, team)), step_(team.size * blockDim.x * Part::kSize) {
    tile_.warp_start = begin_;
  }

  /// Requests the first tile if it lies below `readable`, before the row's length is known.
  __device__ void request_eagerly(u32 readable) {
    end_ = readable;
    if (tile_.is_within(readable)) tile_.template load_whole<false>(scores_);
  }

  /// Requests the first tile, unless `request_eagerly` got it.
  __device__ void open(u32 length) {
    const bool has_tile = tile_.is_within(min(end_, length));
    end_ = length;
    if (!has_tile && reaches(begin_)) tile_.template load<false>(scores_, end_);
  }

  /// Takes over the tile that a share for another team has requested, if it is the right one.
  __device__ void adopt(const RowShare& guess) {
    end_ = guess.begin_ == begin_ ? guess.end_ : 0;
    tile_ = guess.tile_;
    tile_.warp_start = begin_;
  }

  /// Asks L2 for two of the warp's tiles, after skipping some.
  __device__ void prefetch(u32 skipped, u32 length) const {
    const u32 line = lane_id() / 2 * kPerLine<Score>;
    const u32 position = max(begin_, 0) + (skipped + lane_id() % 2) * step_ + line;
    if (line < Part::kWarpScores && position < length) prefetch_l2(scores_ + position);
  }

  /// Whole warps visit a tile.
  template <class Visit>
  __device__ __forceinline__ void for_each(Visit visit) {
#pragma unroll 1
    for (i32 done = begin_; reaches(done); done += step_) {
      if (done != begin_) [[unlikely]] {
        tile_.warp_start = reaches(tile_.warp_start + step_) ? tile_.warp_start + step_ : begin_;
        tile_.template load<false>(scores_, end_);
      }
      visit(tile_);
    }
  }

  /// A single pass, with the next tile on its way meanwhile. That speeds a long row up by a sixth where DRAM has time
  /// to spare, but would cost a row of one tile 5%.
  template <class Visit>
  __device__ __forceinline__ void stream(u32 length, Visit visit) {
    end_ = length;
    if (reaches(begin_)) tile_.template load<true>(scores_, end_);
#pragma unroll 1
    while (reaches(tile_.warp_start)) {
      const Part current = tile_;
      tile_.warp_start += step_;
      if (reaches(tile_.warp_start)) tile_.template load<true>(scores_, end_);
      visit(current);
    }
  }

  /// One in four of the thread's scores in the first tile.
  __device__ Group<kQuad> first_quarter() const {
    Group<kQuad> quad{};
#pragma unroll
    for (u32 index = 0; index < kQuad; ++index)
      quad.scores[index] = reaches(begin_) ? tile_.score(index * kQuad) : not_a_number();
    return quad;
  }

  __device__ Elements<Score> elements() const { return {scores_, nullptr, begin_, step_, end_}; }

 private:
  __device__ static i32 first_start(const Score* scores, const Team& team) {
    constexpr u32 kChunkWarps = kMinTopkBlock / kWarpSize;
    const u32 tile = (warp_id() / kChunkWarps * team.size + team.rank) * kChunkWarps + warp_id() % kChunkWarps;
    const u32 misalignment = reinterpret_cast<u64>(scores) % sizeof(Bytes<16>) / sizeof(Score);
    // The shuffle shows ptxas that the branches on it are the same for the whole warp.
    return __shfl_sync(kAllLanes, static_cast<i32>(tile * Part::kWarpScores - misalignment), 0);
  }

  __device__ bool reaches(i32 position) const { return position < static_cast<i32>(end_); }

  const Score* scores_;
  i32 begin_;
  i32 step_;
  Part tile_{};
  u32 end_ = 0;
};

template <class Score>
using DirectShare = RowShare<Score, DirectTile<Score>>;
template <class Score>
using StreamShare = RowShare<Score, StreamTile<Score>>;

/// The winners' positions.
__device__ inline u32* picks_in(SelectShared& shared) { return reinterpret_cast<u32*>(&shared + 1); }

/// Samples or survivors, in shared memory.
struct Candidates {
  __device__ Candidates(const TopkParams& p, SelectShared& shared)
      : scores(picks_in(shared) + p.picks), positions(scores + p.candidates), capacity(p.candidates) {}

  u32* scores;  ///< Their bits, as fp32.
  u32* positions;
  u32 capacity;
};

/// The first of the candidates from a row of `Score`.
template <class Score>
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

  __device__ Elements<Score> elements() const {
    return {candidates_.scores, candidates_.positions, static_cast<i32>(warp_id()) * Elements<Score>::kRun,
            static_cast<i32>(blockDim.x * kScoresPerThread), count_};
  }

 private:
  Candidates candidates_;
  u32 count_;
};

/// A row, or its survivors if it has been filtered. One selection for both keeps the kernel small.
template <class Score>
struct RowOrSurvivors {
  template <class Visit>
  __device__ __forceinline__ void for_each(Visit visit) {
    if (is_filtered) [[unlikely]] {
      survivors.for_each(visit);
    } else {
      row.for_each(visit);
    }
  }

  __device__ Elements<Score> elements() const { return is_filtered ? survivors.elements() : row.elements(); }

  bool is_filtered;
  DirectShare<Score> row;
  Buffer<Score> survivors;
};

}  // namespace kjit::kernels
