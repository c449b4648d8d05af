#pragma once

// From positions to a row of each output.

#include <kjit/topk/params.h>

#include <kjit/common/warp.cuh>

namespace kjit::kernels {

/// A bitonic sort, in place and with room up to a power of two. It has a barrier before it reads a position, and ends
/// with one.
__device__ inline void sort_positions(u32* positions, u32 count) {
  u32 size = 1;
  while (size < count) size *= 2;
#pragma unroll 1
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

constexpr u32 kPagesPerLine = 32;

__device__ inline u32* row_of(const Matrix& matrix, u32 row) {
  return reinterpret_cast<u32*>(matrix.data + row * matrix.stride);
}

/// The start of a row's page table, fetched before its length is known. It is enough for a plain row.
class PlainPages {
 public:
  __device__ PlainPages(const TopkParams& p, u32 row, bool wanted)
      : entry_at_(row_of(p.page_tables, row) + threadIdx.x), wanted_(wanted && threadIdx.x < p.plain_pages) {
    if (wanted_ && lane_id() == 0) prefetch_l2(entry_at_);
  }

  __device__ void request() {
    if (wanted_) entry_ = load_global<4>(entry_at_).words[0];
  }

  __device__ void keep(u32 row, u32 length, SelectShared& shared) const {
    shared.pages[threadIdx.x] = entry_;
    if (threadIdx.x == 0) shared.output = {row, length, nullptr};
  }

 private:
  const u32* entry_at_;
  bool wanted_;
  u32 entry_ = 0;
};

__device__ inline u32 page_of(const PageSize& page, u32 position) {
  return __umulhi(position << 8, page.multiplier) >> page.shift;
}

/// The page lookup is the kernel's last step, and shouldn't have to wait for DRAM. So a short table is copied to shared
/// memory meanwhile, and a long one is brought into L2. The rest of `output` waits there too, to free its registers.
__device__ inline void fetch_pages(const TopkParams& p, const Output& output, SelectShared& shared) {
  const u32 last = page_of(p.page, output.length - 1);
  if (threadIdx.x == 0) shared.output = {output.row, output.length, last < kMaxKeptPages ? nullptr : output.table};
  if (last < kMaxKeptPages) {
#pragma unroll 1
    for (u32 page = threadIdx.x; page <= last; page += blockDim.x)
      copy_word_async(shared_address(&shared.pages[page]), output.table + page);
  } else if (threadIdx.x * kPagesPerLine <= last) {
    prefetch_l2(output.table + threadIdx.x * kPagesPerLine);
  }
}

__device__ inline u32 through_page(const PageSize& page, u32 entry, u32 position) {
  return (entry - page_of(page, position)) * page.size + position;
}

/// Of a row's slots from `begin` up to `end`, writes `position(slot)` in those below `count` and -1 in the rest.
/// Without `kHasPadding` there is no rest.
template <bool kHasPadding, class Position>
__device__ __forceinline__ void write_slots(const TopkParams& p, u32 row, const u32* pages, u32 begin, u32 count,
                                            u32 end, Position position) {
  // Lookups go several at a time, so that not every one waits behind another's store. With five, a k that is a power of
  // two leaves the last warps free for the ties.
  constexpr u32 kBatch = 5;
#pragma unroll 1
  for (u32 first = begin + warp_id() * kBatch * kWarpSize + lane_id(); first < end; first += kBatch * blockDim.x) {
    u32 raw[kBatch];
    u32 paged[kBatch];
#pragma unroll
    for (u32 index = 0; index < kBatch; ++index) {
      const u32 slot = min(first + index * kWarpSize, end - 1);
      const bool is_real = !kHasPadding || slot < count;
      raw[index] = is_real ? position(slot) : ~0U;
      const u32 page = page_of(p.page, raw[index]);
      paged[index] = through_page(p.page, is_real ? pages[page] : page, raw[index]);
    }
    const auto store = [&](const Matrix& out, const u32(&values)[kBatch]) {
      u32* slots = row_of(out, row) + first;
#pragma unroll
      for (u32 index = 0; index < kBatch; ++index) {
        if (first + index * kWarpSize < end) slots[index * kWarpSize] = values[index];
      }
    };
    store(p.out, paged);
    if (p.out_raw.data != nullptr) store(p.out_raw, raw);
  }
}

}  // namespace kjit::kernels
