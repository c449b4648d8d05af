#pragma once

// Collectives. Every lane of the warp, or every thread of the block, must call them.

#include <kjit/common/ptx.cuh>

namespace kjit::kernels {

__device__ inline u32 lane_id() { return threadIdx.x % kWarpSize; }
__device__ inline u32 warp_id() { return threadIdx.x / kWarpSize; }
__device__ inline u32 warp_count() { return blockDim.x / kWarpSize; }

__device__ inline u32 warp_max(u32 value) { return __reduce_max_sync(kAllLanes, value); }

__device__ inline u64 warp_max(u64 value) {
  const u32 high = warp_max(static_cast<u32>(value >> 32));
  return u64{high} << 32 | warp_max(value >> 32 == high ? static_cast<u32>(value) : 0U);
}

/// Raises a word of shared memory to the warp's greatest value.
__device__ inline void raise_to_warp_max(u64& target, u64 value) {
  value = warp_max(value);
  if (lane_id() == 0) atomicMax(reinterpret_cast<unsigned long long*>(&target), value);
}

/// Rounded down. The value must not be 0.
__device__ inline u32 log2_of(u32 value) { return static_cast<u32>(31 - __clz(static_cast<i32>(value))); }

}  // namespace kjit::kernels
