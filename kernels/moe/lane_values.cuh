#pragma once

// The consecutive values of a row that one lane holds.

#include <kjit/moe/params.h>

#include <kjit/common/floats.cuh>
#include <kjit/common/warp.cuh>

namespace kjit::kernels {

/// As they are in memory. Converting one waits for its load, so that is left until all loads are issued.
template <class T, u32 kExperts, bool kIsAligned>
class LaneValues {
 public:
  static constexpr u32 kCount = (kExperts + kWarpSize - 1) / kWarpSize;

  /// Past the row's end, a lane repeats the last piece.
  __device__ static const char* address(const char* row, u32 piece = 0) {
    const u32 first = lane_id() * kCount + piece * kPerPiece;
    return row + (kExperts % kWarpSize == 0 ? first : min(first, kExperts - kPerPiece)) * sizeof(T);
  }

  __device__ explicit LaneValues(const char* row) {
#pragma unroll
    for (u32 piece = 0; piece < kCount / kPerPiece; ++piece)
      pieces_[piece] = load_global<kPerPiece * sizeof(T)>(address(row, piece));
  }

  __device__ void convert(float (&values)[kCount]) const {
#pragma unroll
    for (u32 index = 0; index < kCount; ++index) {
      const u32 word = pieces_[index / kPerPiece].words[index % kPerPiece * sizeof(T) / 4];
      if constexpr (sizeof(T) == 4) {
        values[index] = __uint_as_float(word);
      } else {
        values[index] = T::unpack(word, index % kPerPiece % 2 != 0);
      }
    }
  }

 private:
  /// The greatest power of two that divides both a lane's count and the row, and fits one access.
  static constexpr u32 kDivisors = kCount | kExperts | (kIsAligned ? kWidestAccess / sizeof(T) : 1);
  static constexpr u32 kPerPiece = kDivisors & -kDivisors;

  Bytes<kPerPiece * sizeof(T)> pieces_[kCount / kPerPiece];
};

/// The pairs of Batcher's odd-even merge sort, for up to 16 values.
struct SortingNetwork {
  __device__ constexpr explicit SortingNetwork(u32 count) {
    for (u32 run = 1; run < count; run *= 2) {
      for (u32 gap = run; gap > 0; gap /= 2) {
        for (u32 low = gap % run; low + gap < count; ++low) {
          const bool is_paired = (low - gap % run) / gap % 2 == 0 && low / (2 * run) == (low + gap) / (2 * run);
          if (is_paired) pairs[size++] = {low, low + gap};
        }
      }
    }
  }

  struct Pair {
    u32 low;
    u32 high;
  };
  Pair pairs[63]{};
  u32 size = 0;
};

/// In registers. The compiler drops the comparisons whose results go unused.
template <u32 kCount>
__device__ __forceinline__ void sort_descending(u32 (&keys)[kCount]) {
  constexpr SortingNetwork kNetwork(kCount);
#pragma unroll
  for (u32 index = 0; index != kNetwork.size; ++index) {
    const auto [low, high] = kNetwork.pairs[index];
    const u32 greater = max(keys[low], keys[high]);
    keys[high] = min(keys[low], keys[high]);
    keys[low] = greater;
  }
}

}  // namespace kjit::kernels
