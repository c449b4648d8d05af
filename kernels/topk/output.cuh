#pragma once

// From positions to a row of each output.

#include <kjit/topk/params.h>

#include <kjit/common/ptx.cuh>

namespace kjit::kernels {

/// A bitonic sort, in place. It ends with a barrier.
__device__ inline void sort_positions(u32 (&positions)[kMaxTopk + kMaxTies], u32 count) {
  u32 size = 1;
  while (size < count) size *= 2;
  for (u32 index = count + threadIdx.x; index < size; index += blockDim.x) positions[index] = ~0U;
  __syncthreads();
  for (u32 run = 2; run <= size; run *= 2) {
    for (u32 distance = run / 2; distance > 0; distance /= 2) {
#pragma unroll 1
      for (u32 pair = threadIdx.x; pair < size / 2; pair += blockDim.x) {
        const u32 low = 2 * pair - (pair & (distance - 1));
        const u32 first = positions[low];
        const u32 second = positions[low + distance];
        const bool ascending = (low & run) == 0;
        positions[low] = ascending ? min(first, second) : max(first, second);
        positions[low + distance] = ascending ? max(first, second) : min(first, second);
      }
      __syncthreads();
    }
  }
}

class Output {
 public:
  __device__ Output(const TopkParams& p, u32 row)
      : page_(p.page),
        table_(reinterpret_cast<const u32*>(p.page_tables.data + row * p.page_tables.stride)),
        out_(reinterpret_cast<u32*>(p.out.data + row * p.out.stride)),
        raw_(p.out_raw.data != nullptr ? reinterpret_cast<u32*>(p.out_raw.data + row * p.out_raw.stride) : nullptr) {}

  /// The page lookup is the kernel's last step, and would otherwise wait for DRAM. Each thread asks for one sector.
  __device__ void prefetch_pages(u32 length) const {
    constexpr u32 kPagesPerSector = 8;
    const u32 page = threadIdx.x * kPagesPerSector;
    if (length > 0 && page <= page_of(length - 1)) prefetch_l1(table_ + page);
  }

  /// Writes `position(slot)` in the first `count` slots, and -1 in the rest.
  template <class Position>
  __device__ __forceinline__ void write(u32 count, u32 k, Position position) const {
#pragma unroll 2
    for (u32 slot = threadIdx.x; slot < k; slot += blockDim.x) {
      u32 raw = ~0U;
      u32 paged = ~0U;
      if (slot < count) {
        raw = position(slot);
        const u32 page = page_of(raw);
        paged = (load_global<4>(table_ + page).words[0] - page) * page_.size + raw;
      }
      store_global(out_ + slot, Bytes<4>{paged});
      if (raw_ != nullptr) store_global(raw_ + slot, Bytes<4>{raw});
    }
  }

 private:
  __device__ u32 page_of(u32 position) const {
    return static_cast<u32>(u64{position} * page_.multiplier >> page_.shift);
  }

  PageSize page_;
  const u32* table_;
  u32* out_;
  u32* raw_;
};

}  // namespace kjit::kernels
