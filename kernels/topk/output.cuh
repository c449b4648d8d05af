#pragma once

// From positions to a row of each output.

#include <kjit/topk/params.h>

#include <kjit/common/warp.cuh>

namespace kjit::kernels {

/// A bitonic sort, in place. It has a barrier before it reads a position, and ends with one.
__device__ inline void sort_positions(u32 (&positions)[kMaxTopk], u32 count) {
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

__device__ inline const u32* page_table_of(const TopkParams& p, u32 row) {
  return reinterpret_cast<const u32*>(p.page_tables.data + row * p.page_tables.stride);
}

/// The page lookup is the kernel's last step, and shouldn't have to wait for DRAM. So at the start each thread fetches
/// one entry for shared memory, and a row that needs more has the rest brought into L2.
class PageFetch {
 public:
  __device__ PageFetch(const TopkParams& p, u32 row, bool wanted)
      : table_(page_table_of(p, row)), wanted_(wanted && threadIdx.x < p.pages) {
    if (wanted_ && lane_id() == 0) prefetch_l2(table_ + threadIdx.x);
  }

  __device__ void request() {
    if (wanted_) entry_ = load_global<4>(table_ + threadIdx.x).words[0];
  }

  __device__ void keep(SelectShared& shared) const { shared.pages[threadIdx.x] = entry_; }

 private:
  const u32* table_;
  bool wanted_;
  u32 entry_ = 0;
};

__device__ inline u32 page_of(const PageSize& page, u32 position) {
  return static_cast<u32>(u64{position} * page.multiplier >> page.shift);
}

__device__ inline bool has_all_pages(const TopkParams& p, u32 length) {
  return page_of(p.page, length - 1) < blockDim.x;
}

__device__ inline void prefetch_other_pages(const TopkParams& p, u32 row, u32 length) {
  constexpr u32 kPagesPerLine = 32;
  const u32 page = blockDim.x + threadIdx.x * kPagesPerLine;
  if (page <= page_of(p.page, length - 1)) prefetch_l2(page_table_of(p, row) + page);
}

__device__ inline u32 through_page(const PageSize& page, u32 entry, u32 position) {
  return (entry - page_of(page, position)) * page.size + position;
}

__device__ inline void write_slot(const TopkParams& p, u32 row, u32 slot, u32 paged, u32 raw) {
  reinterpret_cast<u32*>(p.out.data + row * p.out.stride)[slot] = paged;
  if (p.out_raw.data != nullptr) reinterpret_cast<u32*>(p.out_raw.data + row * p.out_raw.stride)[slot] = raw;
}

/// Of a row's first `slots` slots, writes `position(slot)` in the first `count` and -1 in the rest. The first `idle`
/// threads take no part. Lookups go `kBatch` at a time, so that not every one waits behind another's store.
template <u32 kBatch, class Position>
__device__ __forceinline__ void write_row(const TopkParams& p, u32 row, const u32* pages, u32 count, u32 slots,
                                          u32 idle, Position position) {
  if (threadIdx.x < idle) return;
  const u32 writers = blockDim.x - idle;
#pragma unroll 1
  for (u32 first = threadIdx.x - idle; first < slots; first += kBatch * writers) {
    u32 raw[kBatch];
    u32 paged[kBatch];
#pragma unroll
    for (u32 index = 0; index < kBatch; ++index) {
      const u32 slot = first + index * writers;
      raw[index] = slot < count ? position(slot) : ~0U;
      const u32 page = page_of(p.page, raw[index]);
      paged[index] = through_page(p.page, slot < count ? pages[page] : page, raw[index]);
    }
#pragma unroll
    for (u32 index = 0; index < kBatch; ++index) {
      const u32 slot = first + index * writers;
      if (slot >= slots) break;
      write_slot(p, row, slot, paged[index], raw[index]);
    }
  }
}

}  // namespace kjit::kernels
