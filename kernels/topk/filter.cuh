#pragma once

// A long row is read once. Samples give a bar that somewhat more than k elements should pass; those that do are kept in
// shared memory, and selected from.
//
// The bar is a rank, so what passes is always the row's best so many. If they number k or more and all fit, the top k
// are among them. The samples thus decide only the speed: when the count is off, the caller selects from the row
// itself.

#include <kjit/topk/select.cuh>

namespace kjit::kernels {

/// Passes the scores above one value, and those equal to it up to one position.
class Bar {
 public:
  /// A bar at NaN passes nothing.
  __device__ explicit Bar(u64 rank)
      : score_(score_of(static_cast<u32>(rank >> 32))),
        next_score_(score_of(static_cast<u32>(rank >> 32) + 1)),
        position_(~static_cast<u32>(rank)) {}

  /// The least score that passes, in the quad that starts at this position.
  __device__ float at(u32 position) const { return position <= position_ ? score_ : next_score_; }

 private:
  float score_;
  float next_score_;
  u32 position_;
};

/// At least 1024 samples, and enough that the survivors of an unlucky bar still fit the buffer.
__device__ inline u32 sample_stride(u32 length, u32 k) { return min((length + 1023) / 1024, k <= 768 ? 256U : 128U); }

/// The number of samples among the row's top k is about Poisson. The bar is the sample that this number reaches only
/// about once in 100,000 rows, whatever the scores' distribution.
__device__ inline u32 bar_place(u32 stride, u32 k) {
  const float expected = __fdividef(static_cast<float>(k), static_cast<float>(stride));
  return static_cast<u32>(expected + 4.3F * expected * rsqrtf(expected) + 4.0F);
}

/// Appends what passes, with one atomic for each warp and tile.
__device__ __forceinline__ void keep_survivors(const Row& row, const Bar& bar, Candidates& candidates) {
  row.for_each_tile([&](const Row::Tile& tile) {
    float least[Row::kTileQuads];
    u32 passed = 0;
#pragma unroll
    for (u32 quad = 0; quad < Row::kTileQuads; ++quad) {
      least[quad] = bar.at(tile.position(quad));
#pragma unroll
      for (u32 index = 0; index < kQuad; ++index) passed += tile.scores[quad][index] >= least[quad] ? 1 : 0;
    }

    const u32 running = warp_running_sum(passed);
    u32 warp_first = 0;
    if (lane_id() == kWarpSize - 1 && running > 0) warp_first = atomicAdd(&candidates.count, running);
    const u32 end = __shfl_sync(kAllLanes, warp_first, kWarpSize - 1) + running;
    if (passed == 0 || end > kMaxCandidates) return;

    u32 place = end - passed;
#pragma unroll
    for (u32 quad = 0; quad < Row::kTileQuads; ++quad) {
#pragma unroll
      for (u32 index = 0; index < kQuad; ++index) {
        if (!(tile.scores[quad][index] >= least[quad])) continue;
        candidates.scores[place] = __float_as_uint(tile.scores[quad][index]);
        candidates.positions[place++] = tile.position(quad) + index;
      }
    }
  });
}

/// Moves a block's survivors to the end of the leader's, in one reservation and coalesced stores.
__device__ inline void send_to_leader(Candidates& own) {
  Candidates& leader = *cluster_map(&own, 0);
  __syncthreads();
  const u32 count = own.count;
  if (threadIdx.x == 0) own.first_in_leader = atomicAdd(&leader.count, count);
  __syncthreads();
  const u32 first = own.first_in_leader;
  if (first + count > kMaxCandidates) return;
  for (u32 index = threadIdx.x; index < count; index += blockDim.x) {
    leader.scores[first + index] = own.scores[index];
    leader.positions[first + index] = own.positions[index];
  }
}

/// Filters a row into the candidates of the cluster's first block, and there returns how many passed. `blocks` of the
/// cluster call it, which is all of them or the first alone.
///
/// Each block filters a slice. They all take the same samples, and so arrive at the same bar with no exchange.
__device__ __forceinline__ u32 filter_row(const float* scores, u32 length, u32 k, u32 blocks, TopkShared& shared) {
  const u32 stride = sample_stride(length, k);
  const Samples samples(scores, length, stride);

  constexpr u32 kSliceStep = kWarpSize * kQuad;
  const u32 slice = (length + blocks * kSliceStep - 1) / (blocks * kSliceStep) * kSliceStep;
  const u32 begin = cluster_rank() * slice;
  Row row(scores);
  row.set_range(begin, min(begin + slice, length));

  if (threadIdx.x == 0) shared.candidates.count = 0;
  if (blocks > 1) cluster_arrive();
  select(samples, bar_place(stride, k), shared.select);
  keep_survivors(row, Bar(shared.select.last), shared.candidates);

  if (blocks > 1) {
    cluster_wait();  // The leader has started, and has cleared its count.
    if (cluster_rank() != 0) send_to_leader(shared.candidates);
    cluster_sync();
  } else {
    __syncthreads();
  }
  return shared.candidates.count;
}

}  // namespace kjit::kernels
