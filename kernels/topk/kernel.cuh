#pragma once

// The k best scores in a window of each row, written through a page table. docs/topk.md explains why it is exact.
//
// A row goes to its home block or blocks, or to a team of spares. Its length decides how many help, and the path:
//   trivial  no longer than k: its positions in order
//   plain    in one block's registers, with no window: the direct path, with fewer steps before it
//   direct   a short share for each block: selected from as it is
//   long     filtered in one pass, and then the survivors are selected from

#include <kjit/topk/filter.cuh>
#include <kjit/topk/finish.cuh>
#include <kjit/topk/sharing.cuh>
#include <kjit/topk/window.cuh>

namespace kjit::kernels {

/// Its row is past the batch if this block is no row's home.
__device__ inline Job home_job(const TopkGrid& grid) {
  if (!kHasTeams) return {blockIdx.x, Team::solo()};
  const u32 home = blockIdx.x - grid.spares;
  const u32 blocks = 1U << grid.home_shift;
  return {home >> grid.home_shift, {blocks, home & (blocks - 1)}};
}

/// Clears all that the block counts or receives in, and waits until the blocks that may send to it have too.
__device__ inline void prepare_block(bool may_have_team, SelectShared& shared) {
  clear_selection(shared);
  if (threadIdx.x < kWarpSize) shared.grades[threadIdx.x] = 0;
  if (may_have_team) {
    open_inbox(shared);
    cluster_arrive_shared();
    cluster_wait();
  } else {
    __syncthreads();
  }
}

/// The interval of a row that is in the block's registers, or else of a glance at it.
template <class Score>
__device__ __forceinline__ Interval interval_of(const DirectShare<Score>& share, const Glance& glance,
                                                bool in_registers, SelectShared& shared) {
  Extremes seen;
  seen.add(in_registers ? share.first_quarter() : glance.template scores<Score>());
  return block_interval(seen, shared.score_range).stretched(in_registers ? 1 : kGlanceStretch);
}

/// Filters a long row, or else requests the block's first tile, which `source` may have already. Gives the interval to
/// select over.
template <class Score>
__device__ __forceinline__ Interval open_source(const TopkParams& p, const Team& team, const Score* scores,
                                                Output output, u32 k, Glance glance, RowOrSurvivors<Score>& source,
                                                SelectShared& shared) {
  const u32 length = output.length;
  const bool is_long = length > max(p.direct_length, team.size * blockDim.x * kMaxDirectPerThread);
  if (is_long) [[unlikely]] {
    fetch_pages(p, output, shared);
    const Candidates candidates(p, shared);
    const Filtered filtered = filter_row(p, scores, length, k, team, candidates, shared);
    source = {filtered.has_top_k, {scores, team}, {candidates, filtered.survivors}};
    if (filtered.has_top_k) return filtered.interval;
    // Keeping these would take registers from the filter.
    glance = {};
    output = {};
  } else {
    const DirectShare<Score> guess = source.row;
    source.row = {scores, team};
    source.row.adopt(guess);
  }
  const bool in_registers = team.is_solo() && length <= blockDim.x * kScoresPerThread;
  if (!in_registers && !glance.is_taken) glance.take(scores, length);
  source.row.open(length);
  if (!in_registers) source.row.prefetch(1, length);
  if (!is_long) fetch_pages(p, output, shared);
  return interval_of(source.row, glance, in_registers, shared);
}

/// Settles who takes a long row when the grid has spares. A home block may give its row up, and a spare may get one.
/// Returns whether this block has a job.
__device__ __forceinline__ bool share_rows(const TopkParams& p, Census& census, u32 solo_length, u32& length, Job& job,
                                           SelectShared& shared) {
  const u32 spare = blockIdx.x;
  const u32 grade = grade_of(length, solo_length);
  if (spare >= p.grid.spares && grade == 0) return true;
  census.settle(p, solo_length, shared);
  if (spare >= p.grid.spares) return !census.is_shared(grade);
  job = census.job_of(p, spare, shared);
  length = shared.spare_length;
  return job.team.size != 0;
}

template <class Score>
__global__ void __launch_bounds__(kMaxTopkBlock) topk(const __grid_constant__ TopkParams p) {
  auto& shared = dynamic_shared<SelectShared>();
  const u32 k = p.k;
  const bool is_spare = kHasTeams && blockIdx.x < p.grid.spares;
  Job job = home_job(p.grid);
  if (job.row >= p.rows && !is_spare) return;
  if (is_spare) job.row = 0;

  RowOrSurvivors<Score> source{false, {scores_of<Score>(p, job.row), {1, job.team.rank}}, {{p, shared}, 0}};
  IndexRef stated_length(p.lengths, job.row);
  PlainPages plain_pages(p, job.row, !is_spare && job.team.is_leader());
  if (!is_spare) prefetch_scores(scores_of<Score>(p, job.row), p.prefetch_length, job.team.rank);
  if (threadIdx.x == 0) stated_length.prefetch();
  prepare_block(is_spare || !job.team.is_solo(), shared);

  pdl_wait();
  if (!p.trigger_at_exit) pdl_trigger();

  // All that may be needed is requested before anything is awaited.
  stated_length.request();
  source.row.request_eagerly(is_spare ? 0 : p.eager_length);
  plain_pages.request();
  const u32 solo_length = p.plan != nullptr ? load_global<4>(p.plan).words[0] : kMaxSoloRow;
  Census census(p);
  WindowRef window(p, job.row);

  u32 length = stated_length.clamped(p.max_length);
  Interval interval{};
  if (length > k && length <= p.plain_length && !is_spare) [[likely]] {
    if (!job.team.is_leader()) return;
    job.team = Team::solo();
    source.row.open(length);
    plain_pages.keep(job.row, length, shared);
    // DRAM would idle while a wave of blocks selects, so each fetches a row of the next wave.
    if (job.row + p.grid.resident_rows < p.rows)
      prefetch_scores(scores_of<Score>(p, job.row + p.grid.resident_rows), p.prefetch_length, 0);
    interval = interval_of(source.row, {}, true, shared);
  } else {
    if (kHasTeams && p.grid.spares != 0) {
      if (!is_spare && !p.has_row_lists) prefetch_scores(scores_of<Score>(p, job.row), length, 0);
      if (!share_rows(p, census, solo_length, length, job, shared)) return;
      if (is_spare && p.has_row_lists) window = {p, job.row};
      if (is_spare && !p.has_row_lists) DirectShare<Score>(scores_of<Score>(p, job.row), job.team).prefetch(0, length);
    }
    // The glance is under way while the rest is worked out.
    Glance glance;
    if (!p.has_row_lists && length > kChunk) glance.take(scores_of<Score>(p, job.row), length);
    const Window own = window.with_length(p, job.row, length);
    length = own.length;
    job.team.size = length > max(solo_length, k) ? min(job.team.size, (length + kChunk - 1) / kChunk) : 1;
    if (job.team.rank >= job.team.size) return;
    if (own.table == kNoTable) [[unlikely]] {
      if (threadIdx.x == 0) device_assert_failed("topk_select", "0 <= row_to_table < rows of page_tables");
      return;
    }
    const Output output{job.row, length, row_of(p.page_tables, own.table)};
    if (length <= k) return write_slots<true>(p, job.row, output.table, 0, length, k, [](u32 slot) { return slot; });
    interval = open_source(p, job.team, scores_of<Score>(p, job.row) + own.start, output, k, glance, source, shared);
  }
  select(source, interval, k, !source.is_filtered && length > k * kSparseRatio, job.team, shared);
  finish(p, k, job.team, shared);
}

}  // namespace kjit::kernels
