#pragma once

// Per-head RMSNorm and RoPE, in place on q and k.
//
// A group of `head_dim / 8` lanes takes `kHeads` heads of one token. The heads are requested before the chain of
// position and table row, and their norm is worked out while the row is on its way.

#include <kjit/rope/head_group.cuh>

namespace kjit::kernels {

template <class T, class Table, class Layout, bool kRoundFirst, int kHeads, bool kAligned>
__global__ void __launch_bounds__(kRopeBlock, kRopeMinBlocks<Layout>)
    qknorm_rope(const __grid_constant__ RopeParams p) {
  const Task<Layout> task(p, 0);
  HeadGroup<T, Layout, kHeads, kAligned> heads(task, task.is_q ? p.q : p.k);
  IndexRef position(p.positions, task.exists ? task.token : 0);
  heads.prefetch_heads();

  pdl_wait();
  pdl_trigger();

  position.request();
  heads.load_heads();
  heads.load_weight(task.is_q ? p.q_weight : p.k_weight);
  const bool in_table = has_row(p, position.value());
  if (in_table) heads.template load_angles<Table>(p.table + position.value() * p.table_stride);

  heads.template transform<Norm::rms, kRoundFirst>(p.eps);

  if (in_table) {
    heads.store_in_place();
  } else if (task.lane == 0 && task.group == 0) {
    position_assert_failed("qknorm_rope");
  }
}

}  // namespace kjit::kernels
