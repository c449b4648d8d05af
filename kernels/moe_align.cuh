#pragma once

// A counting sort of assignments by expert, with each expert's run padded to whole GEMM blocks.
//
// A thread block counts all the assignments into bins in shared memory, and scans the bins, one for each thread. Then
// it places its own share. Every block repeats the count, so no block waits for another and no workspace is needed.

#include <kjit/moe/params.h>

#include <kjit/common/warp.cuh>

namespace kjit::kernels {

/// Loads in flight for each thread while it counts.
constexpr u32 kAlignLoads = 8;

constexpr u32 kDroppedBin = ~0U;

template <class Id>
__device__ inline u64 load_id(const MoeAlignParams& p, u32 assignment) {
  const auto id = load_global<sizeof(Id)>(p.ids + assignment * p.ids_stride);
  return id.words[0] | (sizeof(Id) == 8 ? u64{id.words[sizeof(Id) / 8]} << 32 : 0);
}

__device__ inline u32 bin_of(const MoeAlignParams& p, u64 id) {
  if (id < p.experts) return static_cast<u32>(id) + 1;
  return p.drop_unassigned ? kDroppedBin : 0;
}

/// Threads `thread` of `threads` share the work.
__device__ inline void fill(i32* array, u32 first, u32 end, i32 value, u32 thread, u32 threads) {
#pragma unroll 1
  for (u32 index = first + thread; index < end; index += threads) array[index] = value;
}

/// Counted in GEMM blocks.
struct Run {
  u32 first;
  u32 blocks;
  u32 total;  ///< Of all bins.
};

/// Lays out this thread's bin after those of the earlier threads. It has one barrier.
__device__ inline Run lay_out(const MoeAlignParams& p, MoeAlignShared& shared, u32 assignments) {
  const u32 blocks = p.per_block.quotient(assignments + p.block_size - 1);
  const u32 in_warp = warp_running_sum(blocks);
  if (lane_id() == kWarpSize - 1) shared.warp_blocks[warp_id()] = in_warp;
  __syncthreads();
  const u32 of_warp = lane_id() < warp_count() ? shared.warp_blocks[lane_id()] : 0;
  const u32 before = __reduce_add_sync(kAllLanes, lane_id() < warp_id() ? of_warp : 0);
  return {before + in_warp - blocks, blocks, __reduce_add_sync(kAllLanes, of_warp)};
}

__device__ inline void report_total(const MoeAlignParams& p, const Run& unassigned) {
  p.total[0] = static_cast<i32>(unassigned.total * p.block_size);
  if (p.counts_unassigned) p.total[1] = static_cast<i32>(unassigned.blocks);
}

/// Whoever opens a GEMM block names its expert, so a popular expert is no thread's long job.
__device__ inline void place(const MoeAlignParams& p, u32 assignment, u32 bin, u32 position) {
  p.sorted[position] = static_cast<i32>(assignment);
  const u32 block = p.per_block.quotient(position);
  if (block * p.block_size == position) p.block_experts[block] = static_cast<i32>(bin) - 1;
}

/// One block, with a thread for each assignment. It pads everything while the ids load, and then overwrites some.
template <class Id>
__global__ void __launch_bounds__(kMaxAlignBlock) moe_align_few(const __grid_constant__ MoeAlignParams p) {
  auto& shared = dynamic_shared<MoeAlignShared>();
  const u32 thread = threadIdx.x;
  const bool has_assignment = thread < p.count;
  if (has_assignment) prefetch_l2(p.ids + thread * p.ids_stride);
  shared.later[thread] = 0;
  __syncthreads();

  // There is no early trigger: the experts' GEMM would take the multiprocessors from a shared expert's stream.
  pdl_wait();

  const u64 id = has_assignment ? load_id<Id>(p, thread) : 0;
#pragma unroll 1
  for (u32 vector = thread; vector < p.sorted_vectors; vector += blockDim.x)
    store_global(p.sorted + 4 * vector, Bytes<16>{p.count, p.count, p.count, p.count});
  fill(p.sorted, 4 * p.sorted_vectors, p.sorted_size, static_cast<i32>(p.count), thread, blockDim.x);
  fill(p.block_experts, 0, p.block_experts_size, -1, thread, blockDim.x);
  const u32 bin = has_assignment ? bin_of(p, id) : kDroppedBin;
  const u32 rank = bin != kDroppedBin ? atomicAdd(&shared.later[bin], 1) : 0;
  __syncthreads();

  const Run run = lay_out(p, shared, shared.later[thread]);
  shared.earlier[thread] = run.first * p.block_size;
  if (thread == 0) report_total(p, run);
  __syncthreads();

  if (bin != kDroppedBin) place(p, thread, bin, shared.earlier[bin] + rank);
}

template <class Id>
__device__ __forceinline__ void count_all(const MoeAlignParams& p, MoeAlignShared& shared, u32 first_own) {
  for (u32 start = threadIdx.x; start < p.count; start += kAlignLoads * kMaxAlignBlock) {
    u64 ids[kAlignLoads];
#pragma unroll
    for (u32 load = 0; load < kAlignLoads; ++load)
      ids[load] = load_id<Id>(p, min(start + load * kMaxAlignBlock, p.count - 1));
#pragma unroll
    for (u32 load = 0; load < kAlignLoads; ++load) {
      const u32 assignment = start + load * kMaxAlignBlock;
      const u32 bins = shared_address(assignment < first_own ? shared.earlier : shared.later);
      const u32 bin = bin_of(p, ids[load]);
      if (assignment < p.count && bin != kDroppedBin) shared_increment(bins + 4 * bin);
    }
  }
}

/// Other blocks write their assignments meanwhile, so this writes exactly the padding: a warp of the grid for each
/// bin's last GEMM block, and all threads for what lies past the last bin.
__device__ inline void pad_exactly(const MoeAlignParams& p, const MoeAlignShared& shared, u32 total_blocks) {
  const auto padding = static_cast<i32>(p.count);
  for (u32 bin = warp_id() * gridDim.x + blockIdx.x; bin <= p.experts; bin += warp_count() * gridDim.x) {
    const u32 first = shared.later[bin];
    const u32 end = p.per_block.quotient(first + p.block_size - 1) * p.block_size;
    fill(p.sorted, first, end, padding, lane_id(), kWarpSize);
  }
  const u32 thread = blockIdx.x * kMaxAlignBlock + threadIdx.x;
  fill(p.sorted, total_blocks * p.block_size, p.sorted_size, padding, thread, gridDim.x * kMaxAlignBlock);
  fill(p.block_experts, total_blocks, p.block_experts_size, -1, thread, gridDim.x * kMaxAlignBlock);
}

template <class Id>
__global__ void __launch_bounds__(kMaxAlignBlock) moe_align_many(const __grid_constant__ MoeAlignParams p) {
  auto& shared = dynamic_shared<MoeAlignShared>();
  const u32 thread = threadIdx.x;
  const u32 first = blockIdx.x * p.share;
  const u32 end = min(first + p.share, p.count);
  shared.earlier[thread] = shared.later[thread] = 0;
  __syncthreads();

  pdl_wait();

  count_all<Id>(p, shared, first);
  __syncthreads();

  const u32 assignments = shared.earlier[thread] + shared.later[thread];
  const Run run = lay_out(p, shared, assignments);
  shared.earlier[thread] += run.first * p.block_size;
  shared.later[thread] = run.first * p.block_size + assignments;
  if (thread == 0 && blockIdx.x == 0) report_total(p, run);
  __syncthreads();

  for (u32 assignment = first + thread; assignment < end; assignment += kMaxAlignBlock) {
    const u32 bin = bin_of(p, load_id<Id>(p, assignment));
    if (bin != kDroppedBin) place(p, assignment, bin, atomicAdd(&shared.earlier[bin], 1));
  }
  pad_exactly(p, shared, run.total);
}

}  // namespace kjit::kernels
