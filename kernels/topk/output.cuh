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

  /// The page lookup is the kernel's last step. So that it needn't wait for memory, each thread fetches one entry at
  /// the start.
  __device__ u32 request_page(u32 max_length) const {
    return max_length > 0 && threadIdx.x <= page_of(max_length - 1) ? load_global<4>(table_ + threadIdx.x).words[0] : 0;
  }

  /// Looks up in the entries that `request_page` got, if they are all that the row needs. A barrier must follow.
  __device__ void keep_pages(u32 entry, u32 length, u32 (&pages)[kMaxTopkBlock]) {
    constexpr u32 kPagesPerLine = 32;
    const u32 last = page_of(length - 1);
    pages[threadIdx.x] = entry;
    if (last < blockDim.x) {
      table_ = pages;
    } else if (threadIdx.x * kPagesPerLine <= last) {
      prefetch_l2(table_ + threadIdx.x * kPagesPerLine);
    }
  }

  /// Writes `position(slot)` in the first `count` slots, and -1 in the rest.
  template <class Position>
  __device__ __forceinline__ void write(u32 count, u32 k, Position position) const {
    // Lookups go in batches, so that none waits behind another's store.
    constexpr u32 kBatch = 2;
#pragma unroll 1
    for (u32 first = threadIdx.x; first < k; first += kBatch * blockDim.x) {
      u32 raw[kBatch];
      u32 paged[kBatch];
#pragma unroll
      for (u32 index = 0; index < kBatch; ++index) {
        const u32 slot = first + index * blockDim.x;
        raw[index] = slot < count ? position(slot) : ~0U;
        const u32 page = page_of(raw[index]);
        paged[index] = ((slot < count ? table_[page] : page) - page) * page_.size + raw[index];
      }
#pragma unroll
      for (u32 index = 0; index < kBatch; ++index) {
        const u32 slot = first + index * blockDim.x;
        if (slot < k) out_[slot] = paged[index];
        if (slot < k && raw_ != nullptr) raw_[slot] = raw[index];
      }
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
