#pragma once

// The position of each row's greatest value.
//
// A row goes to a cluster, or to one block where there are none, so the blocks' results meet in shared memory and
// neither a workspace nor a second launch is needed. Threads stream the row's aligned 16-byte vectors. The few elements
// before and after those go to the first threads.

#include <kjit/argmax_params.h>

#include <kjit/common/floats.cuh>
#include <kjit/common/ptx_cluster.cuh>
#include <kjit/common/slots.cuh>
#include <kjit/common/warp.cuh>

namespace kjit::kernels {

/// The best so far. NaN is never greater, so it is passed over, and a row with nothing above -inf gives position 0.
class Best {
 public:
  /// Positions must come in ascending order, for the first of equals to stay.
  __device__ void see(float value, u32 position) {
    if (value > value_) {
      value_ = value;
      position_ = position;
    }
  }

  /// Greater for a greater value, and among equals for a lower position.
  __device__ u64 key() const {
    const u32 bits = __float_as_uint(__fadd_rn(value_, 0.0F));  // The two zeros are equal.
    return u64{bits ^ (bits >> 31 != 0 ? ~0U : 1U << 31)} << 32 | ~position_;
  }

 private:
  float value_ = __uint_as_float(0xFF800000);
  u32 position_ = 0;
};

template <class T, class Bits>
__device__ inline float element_of(const Bits& bits, u32 index) {
  if constexpr (sizeof(T) == 4) {
    return __uint_as_float(bits.words[index]);
  } else {
    return T::unpack(bits.words[index / 2], index % 2);
  }
}

/// Less than every key.
constexpr u64 kNoKey = 0;

template <class T>
__global__ void __launch_bounds__(kArgmaxBlock, 2) argmax(const __grid_constant__ ArgmaxParams p) {
  constexpr u32 kPerVector = kWidestAccess / sizeof(T);
  ArgmaxShared& shared = dynamic_shared<ArgmaxShared>();
  const u32 blocks = cluster_size();
  const u32 row = blockIdx.x >> log2_of(blocks);
  const u32 thread = cluster_rank() * kArgmaxBlock + threadIdx.x;
  const u32 threads = blocks * kArgmaxBlock;
  const char* logits = p.logits + row * p.stride;
  const u32 lead = min(static_cast<u32>(-reinterpret_cast<u64>(logits) % kWidestAccess / sizeof(T)), p.width);
  const u32 vectors = (p.width - lead) / kPerVector;
  const auto address = [&](u32 position) { return logits + u64{position} * sizeof(T); };
  if (blocks > 1) {
    if (threadIdx.x < blocks) shared.of_blocks[threadIdx.x] = kNoKey;
    cluster_arrive_shared();
  }

  pdl_wait();
  pdl_trigger();

  Best best;
  const auto see_one = [&](u32 position) {
    best.see(element_of<T>(load_global<sizeof(T)>(address(position)), 0), position);
  };
  if (thread < lead) see_one(thread);
  for (u32 first = thread; first < vectors; first += kArgmaxLoads * threads) {
    Bytes<16> loaded[kArgmaxLoads];
#pragma unroll
    for (u32 step = 0; step < kArgmaxLoads; ++step) {
      if (const u32 vector = first + step * threads; vector < vectors)
        loaded[step] = load_streaming(address(lead + vector * kPerVector));
    }
#pragma unroll
    for (u32 step = 0; step < kArgmaxLoads; ++step) {
      const u32 vector = first + step * threads;
      if (vector >= vectors) break;
#pragma unroll
      for (u32 index = 0; index < kPerVector; ++index)
        best.see(element_of<T>(loaded[step], index), lead + vector * kPerVector + index);
    }
  }
  if (const u32 position = lead + vectors * kPerVector + thread; position < p.width) see_one(position);

  u64 key = warp_max(best.key());
  if (lane_id() == 0) shared.of_warps[warp_id()] = key;
  __syncthreads();
  if (blocks > 1) cluster_wait();
  if (warp_id() > 0) return;
  key = warp_max(lane_id() < kArgmaxBlock / kWarpSize ? shared.of_warps[lane_id()] : kNoKey);
  if (blocks > 1) {
    // A key is its own flag, which saves a second barrier and its fence: about 0.3 µs.
    if (lane_id() == 0) cluster_post(&cluster_map(&shared, 0)->of_blocks[cluster_rank()], key);
    if (cluster_rank() > 0) return;
    do {
      key = cluster_poll(&shared.of_blocks[lane_id() & (blocks - 1)]);
    } while (__any_sync(kAllLanes, key == kNoKey));
    key = warp_max(key);
  }
  if (thread == 0) store_index(p.out, row, ~static_cast<u32>(key));
}

}  // namespace kjit::kernels
