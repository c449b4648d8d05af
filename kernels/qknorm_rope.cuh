#pragma once

// Per-head RMSNorm and RoPE, in place on q and k. With no norm it is `rope`, and with no rotated pairs `qknorm`.
//
// A group of `head_dim / 8` lanes takes `kHeads` heads of one token. The heads are requested before the chain of
// position and table row, and their norm is worked out while the row is on its way.

#include <kjit/rope/head_group.cuh>

namespace kjit::kernels {

template <class T, class Table, class Layout, class Steps, int kHeads, bool kAligned>
__global__ void __launch_bounds__(kRopeBlock, kRopeMinBlocks<Layout>)
    qknorm_rope(const __grid_constant__ RopeParams p) {
  constexpr bool kRotates = Layout::kPairs > 0;
  const Task<Layout> task(p, 0);
  HeadGroup<T, Layout, Steps, kHeads, kAligned> heads(task, task.is_q ? p.q : p.k);
  const char* weight = task.is_q ? p.q_weight : p.k_weight;
  IndexRef position(p.positions, task.exists ? task.token : 0);
  heads.prefetch(weight);
  if constexpr (kRotates && kHeads == 1) position.prefetch();

  pdl_wait();
  pdl_trigger();

  if constexpr (kRotates) position.request();
  heads.load(weight);
  const bool in_table = !kRotates || has_row(p, position.value());
  if (kRotates && in_table) heads.template load_angles<Table>(p.table + position.value() * p.table_stride);

  heads.transform(p.eps);

  if (in_table) {
    heads.store_in_place();
  } else if (task.lane == 0 && task.group == 0) {
    position_assert_failed(Steps::kNorm == Norm::none ? "rope" : "qknorm_rope");
  }
}

}  // namespace kjit::kernels
