#pragma once

// The part of a row of scores that is selected from. Positions count from its start.

#include <kjit/topk/params.h>

#include <kjit/common/slots.cuh>
#include <kjit/topk/tile.cuh>

namespace kjit::kernels {

template <class Score>
__device__ const Score* scores_of(const TopkParams& p, u32 row) {
  return reinterpret_cast<const Score*>(p.scores.data + row * p.scores.stride);
}

/// It lies within its row.
struct Window {
  u32 start;
  u32 length;
  u32 table;  ///< The number of its page table.
};

constexpr u32 kNoTable = ~0U;

/// What a row's window is made from. Making it requests all but the length, which comes first in a block's own row.
class WindowRef {
 public:
  __device__ WindowRef(const TopkParams& p, u32 row)
      : start_(p.starts, p.starts.data != nullptr ? row : 0),
        table_(p.table_rows, p.table_rows.data != nullptr ? row : 0) {
    if (p.starts.data != nullptr) start_.request();
    if (p.table_rows.data != nullptr) table_.request();
  }

  /// The table is kNoTable if the row names one that doesn't exist, and isn't empty.
  __device__ Window with_length(const TopkParams& p, u32 row, u32 length) const {
    if (!p.has_row_lists) return {0, length, row};
    Window window{start_.clamped(p.width), 0, row};
    window.length = min(length, p.width - window.start);
    if (p.table_rows.data != nullptr && window.length > 0)
      window.table = static_cast<u64>(table_.value()) < p.tables ? static_cast<u32>(table_.value()) : kNoTable;
    return window;
  }

 private:
  IndexRef start_;
  IndexRef table_;
};

/// Asks L2 for a line with each thread.
template <class Score>
__device__ void prefetch_scores(const Score* scores, u32 length, u32 rank) {
  const u32 position = (rank * blockDim.x + threadIdx.x) * kPerLine<Score>;
  if (position < length) prefetch_l2(scores + position);
}

}  // namespace kjit::kernels
