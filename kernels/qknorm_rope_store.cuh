#pragma once

// What a decoder layer does between its QKV projection and attention: norm and RoPE in place on q and k, then k and v
// into their caches, perhaps as fp8.
//
// It is qknorm_rope with more lane groups: those that take v heads skip the arithmetic. A k head goes from registers to
// both of its places.

#include <kjit/qknorm_rope_store_params.h>

#include <kjit/rope/head_group.cuh>

namespace kjit::kernels {

template <class Kv, class T, class Layout, int kHeads, bool kAligned>
__device__ __forceinline__ void store_in_cache(const HeadGroup<T, Layout, kHeads, kAligned>& heads, char* row,
                                               float scale) {
#pragma unroll
  for (int head = 0; head < kHeads; ++head) {
    if (!heads.has(head)) continue;
    char* destination = row + u64{heads.number(head)} * Layout::kHeadDim * sizeof(Kv);
    if constexpr (sizeof(Kv) == sizeof(T)) {
      heads.store(heads[head], destination);
    } else {
      Piece<Kv, Layout::kRun> quantized[Layout::kPieces];
#pragma unroll
      for (int piece = 0; piece < Layout::kPieces; ++piece) {
        float values[2 * Layout::kRun];
#pragma unroll
        for (int index = 0; index < 2 * Layout::kRun; ++index)
          values[index] = __fdiv_rn(heads[head][piece][index], scale);
        quantized[piece] = Piece<Kv, Layout::kRun>::rounded(values);
      }
      heads.store(quantized, destination);
    }
  }
}

template <class T, class Kv, class Layout, Norm kNorm, int kHeads, bool kAligned>
__global__ void __launch_bounds__(kRopeBlock, kRopeMinBlocks<Layout>)
    qknorm_rope_store(const __grid_constant__ QknormRopeStoreParams p) {
  const RopeParams& rope = p.rope;
  const Task<Layout> task(rope, p.v.groups);
  HeadGroup<T, Layout, kHeads, kAligned> heads(task, task.is_q ? rope.q : task.is_v ? p.v : rope.k);
  const HeadCache& cache = task.is_v ? p.v_cache : p.k_cache;
  IndexRef position(rope.positions, task.exists ? task.token : 0);
  IndexRef slot(p.slots.indices, task.exists ? task.token : 0);
  heads.prefetch_heads();

  pdl_wait();
  pdl_trigger();

  position.request();
  heads.load_heads();
  slot.request();
  if constexpr (kNorm != Norm::none) heads.load_weight(task.is_q ? rope.q_weight : rope.k_weight);
  float scale = cache.scale;
  if (sizeof(Kv) == 1 && cache.device_scale != nullptr)
    scale = __uint_as_float(load_global<4>(cache.device_scale).words[0]);

  const bool in_table = has_row(rope, position.value());
  if (in_table && !task.is_v) {
    const char* row = rope.table + position.value() * rope.table_stride;
    if (p.table_is_fp32) {
      heads.template load_angles<float>(row);
    } else {
      heads.template load_angles<T>(row);
    }
  }

  heads.template transform<kNorm, false>(rope.eps, task.is_v);

  const bool stores = in_table && is_writable(p.slots, slot.value());
  if (stores && !task.is_q) store_in_cache<Kv>(heads, cache.data + slot.value() * cache.stride, scale);
  if (in_table && !task.is_v) heads.store_in_place();

  if (stores || task.lane != 0 || task.group != 0) return;
  if (!in_table) position_assert_failed("qknorm_rope_store");
  assert_padding(p.slots, slot.value(), "qknorm_rope_store");
}

}  // namespace kjit::kernels
