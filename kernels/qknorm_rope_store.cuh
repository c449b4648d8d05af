#pragma once

// What a decoder layer does between its QKV projection and attention: norm and RoPE in place on q and k, then k and v
// into their caches, perhaps as fp8.
//
// It is qknorm_rope with more lane groups: those that take v heads skip the arithmetic. A k head goes from registers to
// both of its places.

#include <kjit/qknorm_rope_store_params.h>

#include <kjit/rope/head_group.cuh>
#include <kjit/rope/quantize.cuh>

namespace kjit::kernels {

template <class Kv, Arithmetic kArithmetic, class Group, class T, int kRun, int kPieces>
__device__ __forceinline__ void store_in_cache(const Group& heads, const Piece<T, kRun> (&pieces)[kPieces], float scale,
                                               char* destination) {
  if constexpr (sizeof(Kv) == sizeof(T)) {
    heads.store(pieces, destination);
  } else {
    Piece<Kv, kRun> narrow[kPieces];
#pragma unroll
    for (int piece = 0; piece < kPieces; ++piece) narrow[piece] = quantized<Kv, kArithmetic>(pieces[piece], scale);
    heads.store(narrow, destination);
  }
}

/// `kTableBytes` is the size of a table's element, or 0 to test it at run time, which makes the norm wait for the
/// table.
template <class T, class Kv, class Layout, Norm kNorm, Arithmetic kArithmetic, u32 kTableBytes, HeadsEntry kEntry>
__global__ void __launch_bounds__(kRopeBlock, kRopeMinBlocks<Layout>)
    qknorm_rope_store(const __grid_constant__ QknormRopeStoreParams p) {
  const RopeParams& rope = p.rope;
  const Task<Layout> task(rope);
  const bool is_v = task.role == kV;
  HeadGroup<T, Layout, TextSteps<kNorm, kArithmetic>, kEntry> heads(rope, task);
  const HeadCache& cache = is_v ? p.v_cache : p.k_cache;
  IndexRef position(rope.positions, task.exists ? task.token : 0);
  const bool has_slot = task.token < p.slots.count;
  IndexRef slot(p.slots.indices, has_slot ? task.token : 0);
  heads.prefetch(rope, task.token == 0);
  if (task.leads()) {
    position.prefetch();
    slot.prefetch();
  }

  pdl_wait();
  pdl_trigger();

  heads.load();
  slot.request();
  position.request();
  float scale = cache.scale;
  if (sizeof(Kv) == 1 && cache.device_scale != nullptr)
    scale = __uint_as_float(load_global<4>(cache.device_scale).words[0]);

  const bool in_table = has_row(rope, position.value());
  if (in_table && !is_v) {
    const char* row = rope.table + position.value() * rope.table_stride;
    if (kTableBytes == 0 ? p.table_is_fp32 : kTableBytes == sizeof(float)) {
      heads.template load_angles<float>(row);
    } else {
      heads.template load_angles<T>(row);
    }
  }

  const bool in_cache = has_slot & is_writable(p.slots, slot.value());
  const u64 cached_stride = Layout::kHeadDim * sizeof(Kv) + cache.rows.head_gap;
  u64 cached = cache.rows.row_offset(slot.value()) + heads.first() * cached_stride;
  heads.transform(rope, is_v, [&](const auto& pieces, char* head) {
    if (in_table && !is_v) heads.store(pieces, head);
    if (in_table && in_cache && task.role != kQ)
      store_in_cache<Kv, kArithmetic>(heads, pieces, scale, cache.rows.data + static_cast<i64>(cached));
    cached += cached_stride;
  });

  if (!task.leads()) return;
  if (!in_table) position_assert_failed("qknorm_rope_store");
  if (has_slot && !in_cache) assert_padding(p.slots, slot.value(), "qknorm_rope_store");
}

}  // namespace kjit::kernels
