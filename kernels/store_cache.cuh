#pragma once

// k_cache[indices[i]] = k[i], and the same for v, as raw bytes.
//
// One thread moves one access, of up to 16 bytes, of both a token's K row and its V row.

#include <kjit/store_cache_params.h>

#include <kjit/common/row_copy.cuh>

namespace kjit::kernels {

/// For views whose addresses are as well aligned as the rows' sizes.
template <u32 kRowBytes, u32 kVRowBytes>
__global__ void store_cache(const __grid_constant__ StoreCacheParams p) {
  constexpr u32 kSizes = kRowBytes | kVRowBytes | kWidestAccess;
  constexpr int kUnit = kSizes & -kSizes;
  const u64 thread = u64{blockIdx.x} * blockDim.x + threadIdx.x;
  copy_rows(kUnit, {p.k, p.v, kRowBytes, kVRowBytes}, p.slots, thread, "store_cache");
}

template <u32 kRowBytes, u32 kVRowBytes>
__global__ void store_cache_unaligned(const __grid_constant__ StoreCacheParams p) {
  const u64 thread = u64{blockIdx.x} * blockDim.x + threadIdx.x;
  copy_rows(p.unit, {p.k, p.v, kRowBytes, kVRowBytes}, p.slots, thread, "store_cache");
}

}  // namespace kjit::kernels
