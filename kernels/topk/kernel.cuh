#pragma once

// The k best scores of each row, written through the row's page table. docs/topk.md explains why it is exact.
//
// A block, or a cluster of them, takes a row, and picks a path by the row's length:
//   trivial  no longer than k: its positions in order
//   short    selected from directly
//   long     filtered, by the whole cluster if the plan agrees, and then the survivors are selected from

#include <kjit/common/slots.cuh>
#include <kjit/topk/filter.cuh>
#include <kjit/topk/output.cuh>

namespace kjit::kernels {

/// `kTopk` of 0 takes k from the params.
template <u32 kTopk>
__global__ void __launch_bounds__(kMaxTopkBlock) topk(const __grid_constant__ TopkParams p) {
  TopkShared& shared = dynamic_shared<TopkShared>();
  const u32 k = kTopk != 0 ? kTopk : p.k;
  const u32 row_number = blockIdx.x / cluster_size();
  const bool is_leader = cluster_rank() == 0;
  const auto* scores = reinterpret_cast<const float*>(p.scores.data + row_number * p.scores.stride);
  const u32 eager = is_leader ? p.eager_length : 0;
  const Output output(p, row_number);
  IndexRef stated_length(p.lengths, row_number);
  Row row(scores);

  pdl_wait();
  pdl_trigger();

  stated_length.request();
  const i32 cluster_threshold = p.plan != nullptr ? static_cast<i32>(load_global<4>(p.plan).words[0]) : 0;
  row.request_eagerly(eager);
  const u32 length = stated_length.clamped(p.max_length);
  const bool is_long = length > kMaxShortRow;
  const u32 blocks = is_long && static_cast<i32>(length) > cluster_threshold ? cluster_size() : 1;
  if (blocks == 1 && !is_leader) return;

  if (length <= k) return output.write(length, k, [](u32 slot) { return slot; });

  bool selected = false;
  if (is_long) {
    const u32 survivors = filter_row(scores, length, k, blocks, shared);
    if (!is_leader) return;
    output.prefetch_pages(length);
    selected = survivors >= k && survivors <= kMaxCandidates;
    if (selected) {
      select(Survivors(shared.candidates, survivors), k, shared.select);
    } else {
      row.set_range(0, length);
    }
  } else {
    row.set_length(length, eager);
    output.prefetch_pages(length);
  }
  if (!selected) select(row, k, shared.select);

  if (p.sorted) sort_positions(shared.select.picked, k);
  output.write(k, k, [&](u32 slot) { return shared.select.picked[slot]; });
}

}  // namespace kjit::kernels
