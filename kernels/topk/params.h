#pragma once

// What top-k's host and device code share. Strides are in bytes.

#include "../common/params.h"

namespace kjit::kernels {

constexpr u32 kMaxTopk = 2048;
constexpr u32 kMaxTopkWidth = 1U << 24;

/// The kernel takes any block size that is a power of two, from a warp up to this.
constexpr u32 kMaxTopkBlock = 1024;
constexpr u32 kBinsPerThread = 4;

/// A threshold bin with up to this many scores is ranked by comparing them all; a fuller one is split again.
constexpr u32 kMaxTies = 128;

/// Rows up to this long are selected from directly, in three passes that hit L1. Longer ones are filtered first.
constexpr u32 kMaxShortRow = 24576;

/// Room for what survives the filter. All of the kernel's shared memory then fits the 99 KB that every GPU from sm_80
/// has.
constexpr u32 kMaxCandidates = 8192;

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
  u32 max_length;    ///< The scores' width or the page table's reach, whichever is less.
  u32 eager_length;  ///< This much of a row is requested before its length is known.
  u32 k;
  bool sorted;
};

struct TopkPlanParams {
  IndexList lengths;
  Matrix plan;
  u32 rows;
  i32 threshold;
};

constexpr u32 kPlanBlock = 256;

// NOLINTBEGIN(*-avoid-c-arrays): NVRTC has no std::array.

/// A histogram bin that holds the k-th score.
struct Cut {
  u32 bin;
  u32 above;  ///< Scores in the better bins.
  u32 count;
};

/// What a selection works in.
struct alignas(16) SelectShared {
  u32 bins[kMaxTopkBlock * kBinsPerThread];
  u32 picked[kMaxTopk + kMaxTies];  ///< The winners' positions, then those of the threshold bin.
  float tie_scores[kMaxTies];
  u64 warp_least[kWarpSize];
  u64 warp_most[kWarpSize];
  u32 warp_totals[kWarpSize];
  u64 last;  ///< The rank of the k-th.
  Cut cut;
};

struct alignas(16) Candidates {
  u32 scores[kMaxCandidates];  ///< Their bits.
  u32 positions[kMaxCandidates];
  u32 count;  ///< It goes on counting once the arrays are full.
  u32 first_in_leader;
};

/// A launch with no long row leaves `candidates` out.
struct TopkShared {
  SelectShared select;
  Candidates candidates;
};

struct PlanShared {
  u32 warp_totals[kWarpSize];
  u32 count;
};

// NOLINTEND(*-avoid-c-arrays)

static_assert(sizeof(TopkShared) <= 99 * 1024UL);

}  // namespace kjit::kernels
