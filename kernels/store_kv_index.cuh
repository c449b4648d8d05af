#pragma once

// Stores K, V, an index K head and perhaps an index V head in their four caches, at the same slots.
//
// The first blocks copy the index heads and the rest copy K and V, each as store_cache does.

#include <kjit/store_kv_index_params.h>

#include <kjit/common/row_copy.cuh>

namespace kjit::kernels {

template <u32 kHeadBytes, bool kAligned>
__global__ void store_kv_index(const __grid_constant__ StoreKvIndexParams p) {
  const bool is_index = blockIdx.x < p.index_blocks;
  const RowPair rows{is_index ? p.idx_k : p.k, is_index ? p.idx_v : p.v, is_index ? kHeadBytes : p.kv_bytes,
                     is_index ? p.idx_v_bytes : p.kv_bytes};
  const u64 thread = u64{is_index ? blockIdx.x : blockIdx.x - p.index_blocks} * blockDim.x + threadIdx.x;
  copy_rows(kAligned ? kWidestAccess : p.unit, rows, p.slots, thread, "store_kv_index");
}

}  // namespace kjit::kernels
