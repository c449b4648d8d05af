#pragma once

// What top-k's host and device code share. Strides are in bytes.

#include "../common/params.h"

namespace kjit::kernels {

constexpr u32 kMaxTopk = 2048;
constexpr u32 kMaxTopkWidth = 1U << 24;

/// The kernel takes any block size that is a power of two, from a warp up to this, and clusters of up to 16 blocks with
/// at least as many warps in each.
constexpr u32 kMaxTopkBlock = 1024;
constexpr u32 kMaxTopkCluster = 16;

/// The first threads each look after four of the histogram's bins. More bins leave fewer ties, and take longer to scan.
constexpr u32 kMaxBinThreads = 512;
constexpr u32 kBinsPerThread = 4;

/// A threshold bin with up to this many scores is ranked by comparing them all; a fuller one is split again.
constexpr u32 kMaxTies = 256;

/// A row up to this long is selected from directly, in two passes over registers and caches, and so is one that gives
/// no thread more than kMaxDirectPerThread. A longer one is filtered first. That takes a second selection and, in a
/// cluster, another exchange.
constexpr u32 kMaxDirectRow = 20480;
constexpr u32 kMaxDirectPerThread = 32;

/// In a row more than this many times k, enough threads have no winner that it pays them to sit out.
constexpr u32 kSparseRatio = 8;

/// The plan's default threshold. Up to this length, sharing a row saves less than the exchanges cost.
constexpr u32 kMaxSoloRow = 8192;

/// Room for what survives the filter. With the first, the kernel fits the 99 KB of shared memory that every GPU from
/// sm_80 has. The second needs fewer samples.
constexpr u32 kMaxCandidates = 8192;
constexpr u32 kMaxCandidatesRoomy = 16384;

/// Divides a position by the page size: `position * multiplier >> shift`, which is exact below kMaxTopkWidth.
struct PageSize {
  u32 size;
  u32 multiplier;
  u32 shift;
};

/// An int32 or fp32 matrix.
struct Matrix {
  char* data;
  i64 stride;
};

struct TopkParams {
  Matrix scores;
  Matrix page_tables;
  Matrix out;
  Matrix out_raw;  ///< Null if not wanted.
  IndexList lengths;
  const i32* plan;  ///< Null for none.
  PageSize page;
  u32 max_length;       ///< The scores' width or the page table's reach, whichever is less.
  u32 eager_length;     ///< This much of a row is requested before its length is known.
  u32 prefetch_length;  ///< And up to this much is prefetched.
  u32 pages;            ///< That `max_length` reaches into.
  u32 k;
  u32 candidates;  ///< What the buffer holds.
  u32 rows;
  u32 resident_rows;  ///< How many the GPU works on at once.
  bool sorted;
  bool trigger_at_exit;
};

struct TopkPlanParams {
  IndexList lengths;
  Matrix plan;
  u32 rows;
  i32 threshold;
};

constexpr u32 kPlanBlock = 256;

// NOLINTBEGIN(*-avoid-c-arrays): NVRTC has no std::array.

/// The histogram bin that holds the k-th score.
struct alignas(16) Cut {
  u32 bin;
  u32 above;  ///< Scores in the better bins, over the team.
  u32 count;
};

/// The greatest of some values and the greatest of their complements, so that zeros make an empty range.
template <class T>
struct alignas(2 * sizeof(T)) Range {
  T most;
  T least_inverted;
};

/// What a selection works in.
struct alignas(16) SelectShared {
  alignas(16) u32 bins[kMaxBinThreads * kBinsPerThread];
  u32 picked[kMaxTopk];  ///< The winners' positions.
  u64 ties[kMaxTies];    ///< The ranks in the threshold bin.
  u32 warp_totals[kWarpSize];
  Cut cut;
  u32 taken;  ///< The block's winners in the high half, and its ties in the low half.
  Range<u32> score_range;
  Range<u64> rank_range;

  // For a cluster.
  alignas(16) u32 shown_bins[kMaxBinThreads * kBinsPerThread];
  u32 team_bins[kWarpSize * kBinsPerThread];
  u32 team_totals[kWarpSize];
  u32 team_counts[kWarpSize];
  Range<u64> team_rank_range;

  u32 survivors;             ///< It goes on counting once the buffer is full.
  u32 pages[kMaxTopkBlock];  ///< The start of the row's page table.
};

struct PlanShared {
  u32 warp_totals[kWarpSize];
};

// NOLINTEND(*-avoid-c-arrays)

}  // namespace kjit::kernels
