#pragma once

// The k best scores of each row, written through the row's page table. docs/topk.md explains why it is exact.
//
// A block or a cluster takes a row. The row's length decides how many of the cluster's blocks help, and the path:
//   trivial  no longer than k: its positions in order
//   direct   a short share for each block: selected from as it is
//   long     filtered in one pass, and then the survivors are selected from

#include <kjit/common/slots.cuh>
#include <kjit/topk/filter.cuh>
#include <kjit/topk/finish.cuh>

namespace kjit::kernels {

__device__ inline const float* scores_of(const TopkParams& p, u32 row) {
  return reinterpret_cast<const float*>(p.scores.data + row * p.scores.stride);
}

/// Asks L2 for the start of a row before its length is known, a line for each thread of the cluster.
__device__ inline void prefetch_row(const TopkParams& p, u32 row) {
  const u32 position = (cluster_rank() * blockDim.x + threadIdx.x) * kLineScores;
  if (row < p.rows && position < p.prefetch_length) prefetch_l2(scores_of(p, row) + position);
}

/// As many of the cluster's blocks as have a chunk to take, rounded up to a power of two.
__device__ inline u32 team_size_for(u32 length) {
  const u32 chunks_less_one = (length - 1) / Tile::kSize >> log2_of(blockDim.x);
  return min(1U << (32 - __clz(static_cast<i32>(chunks_less_one))), cluster_size());
}

/// `kTopk` of 0 takes k from the params.
template <u32 kTopk>
__global__ void __launch_bounds__(kMaxTopkBlock) topk(const __grid_constant__ TopkParams p) {
  auto& shared = dynamic_shared<SelectShared>();
  const u32 k = kTopk != 0 ? kTopk : p.k;
  const u32 row_number = blockIdx.x >> log2_of(cluster_size());
  const float* scores = scores_of(p, row_number);
  PageFetch pages(p, row_number, cluster_rank() == 0);
  IndexRef stated_length(p.lengths, row_number);
  RowShare<false> row(scores, cluster_rank());
  prefetch_row(p, row_number);
  if (threadIdx.x == 0) stated_length.prefetch();
  clear_selection(shared);
  __syncthreads();

  pdl_wait();
  if (!p.trigger_at_exit) pdl_trigger();

  stated_length.request();
  const u32 solo_length = p.plan != nullptr && cluster_size() > 1 ? load_global<4>(p.plan).words[0] : kMaxSoloRow;
  pages.request();
  row.request_eagerly(p.eager_length);
  const u32 length = stated_length.clamped(p.max_length);
  const Team team{length > max(solo_length, k) ? team_size_for(length) : 1, cluster_rank()};
  if (team.rank >= team.size) return;
  if (length <= k) [[unlikely]]
    return write_row<2>(p, row_number, page_table_of(p, row_number), length, k, 0, [](u32 slot) { return slot; });

  pages.keep(shared);
  const Candidates candidates(shared, p.candidates);
  Filtered filtered{};
  // The hints keep the short rows' code together.
  if (length > max(kMaxDirectRow, team.size * blockDim.x * kMaxDirectPerThread)) [[unlikely]] {
    filtered = filter_row(scores, length, k, team, candidates, shared);
    row = {scores, team.rank};
  }
  if (filtered.has_top_k) [[unlikely]] {
    prefetch_other_pages(p, row_number, length);
    const Buffer survivors(candidates, shared.survivors);
    select(survivors, filtered.interval, k, false, team, shared);
  } else {
    // A team's row is always longer than this, so its blocks all glance.
    const bool in_registers = length <= blockDim.x * Tile::kSize;
    const Group<kQuad> glance = in_registers ? Group<kQuad>{} : glance_at(scores, length);
    row.open(length, team);
    prefetch_other_pages(p, row_number, length);
    // DRAM would idle while this wave of blocks selects, so it fetches the next wave's rows.
    if (p.rows > p.resident_rows) prefetch_row(p, row_number + p.resident_rows);
    Extremes seen;
    seen.add(in_registers ? row.first_quarter() : glance);
    const Interval interval = block_interval(seen, shared.score_range).stretched(in_registers ? 1 : kGlanceStretch);
    select(row, interval, k, length > k * kSparseRatio, team, shared);
  }
  finish(p, row_number, length, k, team, shared);
}

}  // namespace kjit::kernels
