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

template <class Kv, Arithmetic kArithmetic, class T, class Layout, class Steps, int kHeads, bool kAligned>
__device__ __forceinline__ void store_in_cache(const HeadGroup<T, Layout, Steps, kHeads, kAligned>& heads,
                                               const Cache& cache, i64 slot, float scale) {
#pragma unroll
  for (int head = 0; head < kHeads; ++head) {
    if (!heads.has(head)) continue;
    char* destination = cache.at(slot, heads.number(head) * Layout::kHeadDim * sizeof(Kv));
    if constexpr (sizeof(Kv) == sizeof(T)) {
      heads.store(heads[head], destination);
    } else {
      Piece<Kv, Layout::kRun> pieces[Layout::kPieces];
#pragma unroll
      for (int piece = 0; piece < Layout::kPieces; ++piece)
        pieces[piece] = quantized<Kv, kArithmetic>(heads[head][piece], scale);
      heads.store(pieces, destination);
    }
  }
}

template <class T, class Kv, class Layout, Norm kNorm, Arithmetic kArithmetic, int kHeads, bool kAligned>
__global__ void __launch_bounds__(kRopeBlock, kRopeMinBlocks<Layout>)
    qknorm_rope_store(const __grid_constant__ QknormRopeStoreParams p) {
  const RopeParams& rope = p.rope;
  const Task<Layout> task(rope, p.v.groups);
  HeadGroup<T, Layout, TextSteps<kNorm, kArithmetic>, kHeads, kAligned> heads(task, task.is_q   ? rope.q
                                                                                    : task.is_v ? p.v
                                                                                                : rope.k);
  const HeadCache& cache = task.is_v ? p.v_cache : p.k_cache;
  IndexRef position(rope.positions, task.exists ? task.token : 0);
  IndexRef slot(p.slots.indices, task.token);
  const bool has_slot = task.token < p.slots.count && !task.is_q;
  const char* weight = task.is_q ? rope.q_weight : rope.k_weight;
  heads.prefetch(weight);
  if constexpr (kHeads == 1) {
    position.prefetch();
    if (has_slot) slot.prefetch();
  }

  pdl_wait();
  pdl_trigger();

  position.request();
  heads.load(weight);
  if (has_slot) slot.request();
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

  heads.transform(rope.eps, task.is_v);

  const bool stores = in_table && has_slot && is_writable(p.slots, slot.value());
  if (stores) store_in_cache<Kv, kArithmetic>(heads, cache.rows, slot.value(), scale);
  if (in_table && !task.is_v) heads.store_in_place();

  if (stores || task.lane != 0 || task.group != 0) return;
  if (!in_table) position_assert_failed("qknorm_rope_store");
  if (has_slot) assert_padding(p.slots, slot.value(), "qknorm_rope_store");
}

}  // namespace kjit::kernels
