#pragma once

// cache[indices[i]] = k_nope[i] followed by k_rope[i], as raw bytes.
//
// A warp copies a token, 16 bytes to a lane at a time, and warps along y take different tokens.

#include <kjit/store_cache_params.h>
#include <kjit/store_mla_params.h>

#include <kjit/common/row_copy.cuh>

namespace kjit::kernels {

/// As in `copy_rows`, a small batch's slots and rows are prefetched before the PDL wait and requested together after
/// it.
template <u32 kNopeBytes, u32 kRopeBytes>
__global__ void store_mla(const __grid_constant__ StoreMlaParams p) {
  constexpr u32 kRowBytes = kNopeBytes + kRopeBytes;
  constexpr u32 kStepBytes = kWarpSize * kWidestAccess;
  constexpr u32 kSteps = (kRowBytes + kStepBytes - 1) / kStepBytes;
  const u32 token = blockIdx.x * blockDim.y + threadIdx.y;
  if (token >= p.slots.count) return;
  const u32 first = threadIdx.x % kWarpSize * kWidestAccess;
  const char* nope = computed_now(p.nope + token * p.nope_stride + first);
  const char* rope = computed_now(p.rope + token * p.rope_stride + first);
  const auto for_each_step = [&](const auto& visit) {
#pragma unroll
    for (u32 step = 0; step < kSteps; ++step) {
      const int start = step * kStepBytes;
      if (first + start >= kRowBytes) return;
      visit(step, first + start < kNopeBytes ? nope + start : rope + (start - int{kNopeBytes}));
    }
  };
  IndexRef index(p.slots.indices, token);
  if (p.prefetches) {
    for_each_step([](u32, const char* source) { prefetch_l2(source); });
    if (first == 0) index.prefetch();
  }

  pdl_wait();

  Bytes<kWidestAccess> bits[kSteps];
  index.request();
  for_each_step([&](u32 step, const char* source) { bits[step] = load_global<kWidestAccess>(source); });
  pdl_trigger();

  const i64 slot = index.value();
  if (is_writable(p.slots, slot)) [[likely]] {
    char* row = p.cache + slot * p.cache_stride + first;
    for_each_step([&](u32 step, const char*) { store_global(row + step * kStepBytes, bits[step]); });
  } else if (first == 0) {
    assert_padding(p.slots, slot, "store_mla");
  }
}

/// For a paged cache or narrower alignment: store_cache, with the two parts of a row as K and V.
template <u32 kNopeBytes, u32 kRopeBytes, bool kAligned>
__global__ void store_mla_anywhere(const __grid_constant__ StoreCacheParams p) {
  const u64 thread = u64{blockIdx.x} * blockDim.x + threadIdx.x;
  copy_rows(kAligned ? kWidestAccess : p.unit, {p.k, p.v, kNopeBytes, kRopeBytes}, p.slots, thread, "store_mla");
}

}  // namespace kjit::kernels
