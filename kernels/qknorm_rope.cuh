#pragma once

// Per-head RMSNorm and RoPE, in place on q and k. With no norm it is `rope`, and with no rotated pairs `qknorm`.
//
// A group of `head_dim / 8` lanes takes a few heads of one token. The position is requested last, or ptxas waits
// for it before it issues the other loads. The norm is worked out while the table's row is on its way.

#include <kjit/rope/head_group.cuh>

namespace kjit::kernels {

template <class T, class Table, class Layout, class Steps, HeadsEntry kEntry>
__global__ void __launch_bounds__(kRopeBlock, kRopeMinBlocks<Layout>)
    qknorm_rope(const __grid_constant__ RopeParams p) {
  constexpr bool kRotates = Layout::kPairs > 0;
  const Task<Layout> task(p);
  HeadGroup<T, Layout, Steps, kEntry> heads(p, task);
  IndexRef position(p.positions, task.exists ? task.token : 0);
  heads.prefetch(p, task.token == 0);
  if (kRotates && task.leads()) position.prefetch();

  pdl_wait();
  pdl_trigger();

  heads.load();
  if constexpr (kRotates) position.request();
  const bool in_table = !kRotates || has_row(p, position.value());
  if (kRotates && in_table) heads.template load_angles<Table>(p.table + position.value() * p.table_stride);

  heads.transform(p, false, [&](const auto& pieces, char* head) {
    if (in_table) heads.store(pieces, head);
  });
  if (!in_table && task.leads()) position_assert_failed(Steps::kNorm == Norm::none ? "rope" : "qknorm_rope");
}

}  // namespace kjit::kernels
