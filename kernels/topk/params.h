#pragma once

// What top-k's host and device code share. Strides are in bytes.

#include "../common/params.h"

namespace kjit::kernels {

/// The greatest k of `topk_v2`, and of `topk_select`.
constexpr u32 kMaxTopk = 2048;
constexpr u32 kMaxSelectTopk = 4096;
constexpr u32 kMaxTopkWidth = 1U << 24;

/// The sizes of block and cluster that the kernel takes are the powers of two within these.
constexpr u32 kMinTopkBlock = 256;
constexpr u32 kMaxTopkBlock = 1024;
constexpr u32 kMaxTopkCluster = 16;

/// Whether blocks may share a row. For other GPUs that code is left out, which frees its registers.
constexpr bool has_teams(int sm) { return sm >= 90 && sm < 110; }

/// What each thread of a direct selection holds in registers.
constexpr u32 kScoresPerThread = 16;

/// The blocks that share a row take it in turns, this many scores at a time.
constexpr u32 kChunk = kMinTopkBlock * kScoresPerThread;

/// The first threads each look after four of the histogram's bins. More bins leave fewer ties, and take longer to scan.
constexpr u32 kMaxBinThreads = 512;
constexpr u32 kBinsPerThread = 4;

/// A threshold bin with up to this many scores is ranked by comparing them all; a fuller one is split again.
constexpr u32 kMaxTies = 256;

/// A row up to this long is selected from directly, in two passes over registers and caches, and so is one that gives
/// no thread more than kMaxDirectPerThread. A longer one is filtered first. That takes a second selection and, in a
/// team, another exchange.
constexpr u32 kMaxDirectRow = 20480;
constexpr u32 kMaxDirectPerThread = 32;

/// In a row more than this many times k, enough threads have no winner that it pays them to sit out.
constexpr u32 kSparseRatio = 8;

/// The plan's default threshold. Up to this length, sharing a row saves less than the exchanges cost.
constexpr u32 kMaxSoloRow = 8192;

/// Room for what survives the filter. With the first, the kernel fits the 99 KB of shared memory that every GPU from
/// sm_80 has. The second needs fewer samples. A k above kMaxTopk takes some of either for its picks.
constexpr u32 kMaxCandidates = 8192;
constexpr u32 kMaxCandidatesRoomy = 16384;

/// A lone block samples at least one in 2^this scores. Ties at its bar survive from the row's start, so its buffer must
/// be able to hold them all.
constexpr u32 kMaxSampleShift = 8;

/// The entries of a row's page table that are copied to shared memory, if it needs no more.
constexpr u32 kMaxKeptPages = 1024;

/// A position's page is `position * multiplier >> (24 + shift)`, which is exact below kMaxTopkWidth, and its output is
/// `(table[page] - page) * size + position`. With a multiplier of 0 and a size of 1, that adds the table's first entry
/// to the position. With a size of 0 too, it is the position.
struct PageSize {
  u32 size;
  u32 multiplier;
  u32 shift;
};

struct Matrix {
  char* data;
  i64 stride;
};

/// Which blocks of the grid do what. Spare blocks come first, in whole clusters, and take over the longest rows. Then
/// each row has `1 << home_shift` home blocks.
struct TopkGrid {
  u32 spares;
  u32 home_shift;
  u32 resident_rows;  ///< How many the GPU works on at once.
};

struct TopkParams {
  Matrix scores;
  Matrix page_tables;
  Matrix out;
  Matrix out_raw;  ///< Null if not wanted.
  IndexList lengths;
  IndexList starts;      ///< Null if every row starts at column 0.
  IndexList table_rows;  ///< Null if each row has the page table of its own number.
  const i32* plan;       ///< Null for none.
  PageSize page;
  TopkGrid grid;
  u32 width;
  u32 max_length;       ///< The scores' width or the page table's reach, whichever is less.
  u32 eager_length;     ///< This much of a row is requested before its length is known.
  u32 prefetch_length;  ///< And up to this much is prefetched.
  u32 plain_length;     ///< A row up to this long needs one block, its registers and a page for each thread.
  u32 direct_length;
  u32 sample_shift;  ///< The most that a lone block's buffer allows.
  u32 tables;
  u32 plain_pages;  ///< That `plain_length` reaches into.
  u32 k;
  u32 picks;       ///< Room for the winners: a power of two, and at least k.
  u32 candidates;  ///< What the buffer holds.
  u32 rows;
  bool has_row_lists;  ///< `starts` or `table_rows`.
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
  u32 earlier;  ///< The winners and ties of the team's earlier blocks, packed as `taken` is.
};

/// The greatest of some values and the greatest of their complements, so that zeros make an empty range.
template <class T>
struct alignas(2 * sizeof(T)) Range {
  T most;
  T least_inverted;
};

/// What the last phase needs to know of a row.
struct alignas(16) Output {
  u32 row;
  u32 length;
  const u32* table;  ///< Null if it is in shared memory.
};

/// A team's histograms are summed first by groups of bins, one group for each lane, and then within one group.
constexpr u32 kMaxGroupBins = kMaxBinThreads * kBinsPerThread / kWarpSize;

/// What the blocks of a team send one another. Each array has a row for each sender, and zeros in the rest.
struct alignas(16) Inbox {
  u32 group_starts[kMaxTopkCluster][kWarpSize];
  u32 bin_ends[kMaxTopkCluster][kMaxGroupBins];
  u32 survivors[kMaxTopkCluster][2];
};

enum Mailbox : u8 { kGroupsMail, kBinsMail, kSurvivorsMail, kTiesMail, kMailboxes };

/// What a selection works in. The picks follow it, and then the candidates' scores and positions.
struct alignas(16) SelectShared {
  alignas(16) u32 bins[kMaxBinThreads * kBinsPerThread];
  u64 ties[kMaxTies];  ///< The ranks in the threshold bin.
  u32 warp_totals[kWarpSize];
  Cut cut;
  Output output;
  u32 taken;      ///< The next winner's slot in the high half, and the next tie's in the low half.
  u32 survivors;  ///< It goes on counting once the buffer is full.
  Range<u32> score_range;
  Range<u64> rank_range;
  u32 pages[kMaxKeptPages];

  // For sharing rows.
  u32 grades[kWarpSize];
  u32 spare_row;
  u32 spare_length;
  alignas(16) u32 group_starts[kWarpSize];
  u64 mailboxes[kMailboxes];
  Range<u64> team_rank_range;
  Inbox inbox;
};

struct PlanShared {
  u32 warp_totals[kWarpSize];
};

// NOLINTEND(*-avoid-c-arrays)

}  // namespace kjit::kernels
