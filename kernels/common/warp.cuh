#pragma once

// Collectives. Every lane of the warp, or every thread of the block, must call them.

#include <kjit/common/ptx.cuh>

namespace kjit::kernels {

__device__ inline u32 lane_id() { return threadIdx.x % kWarpSize; }
__device__ inline u32 warp_id() { return threadIdx.x / kWarpSize; }
__device__ inline u32 warp_count() { return blockDim.x / kWarpSize; }

/// The sum over this lane and those before it.
__device__ inline u32 warp_running_sum(u32 value) {
#pragma unroll
  for (u32 distance = 1; distance < kWarpSize; distance *= 2) {
    const u32 earlier = __shfl_up_sync(kAllLanes, value, distance);
    if (lane_id() >= distance) value += earlier;
  }
  return value;
}

/// The sum over the threads before this one. It has one barrier, and `warp_totals` is free again after the next.
__device__ inline u32 block_sum_before(u32 value, u32 (&warp_totals)[kWarpSize]) {
  const u32 running = warp_running_sum(value);
  if (lane_id() == kWarpSize - 1) warp_totals[warp_id()] = running;
  __syncthreads();
  return running - value + __reduce_add_sync(kAllLanes, lane_id() < warp_id() ? warp_totals[lane_id()] : 0U);
}

__device__ inline u32 warp_max(u32 value) { return __reduce_max_sync(kAllLanes, value); }

__device__ inline u64 warp_max(u64 value) {
  const u32 high = warp_max(static_cast<u32>(value >> 32));
  return u64{high} << 32 | warp_max(value >> 32 == high ? static_cast<u32>(value) : 0U);
}

}  // namespace kjit::kernels
