#pragma once

#include <kjit/topk/params.h>

#include <kjit/common/warp.cuh>

namespace kjit::kernels {

/// The blocks that share a row: the first few of a cluster. The others have exited, so its barrier doesn't wait for
/// them.
///
/// Blocks only ever read one another's shared memory, each time after a `sync`. A place that others read is written
/// again only after a later `sync`, which they reach once they have read it.
struct Team {
  u32 size;
  u32 rank;

  __device__ static Team solo() { return {1, 0}; }

  __device__ bool is_solo() const { return size == 1; }
  __device__ bool is_leader() const { return rank == 0; }

  __device__ void sync() const {
    if (is_solo()) {
      __syncthreads();
    } else {
      cluster_arrive_shared();
      cluster_wait();
    }
  }

  /// Gives lane i the value of block i, and the other lanes zeros. Reads between blocks are slow in number, so only one
  /// warp of a block should ask.
  template <class T>
  __device__ T collect(T& own) const {
    return lane_id() < size ? *cluster_map(&own, lane_id()) : T{};
  }

  /// `collect` for every warp. It has a barrier.
  __device__ u32 share(u32& own, u32 (&scratch)[kWarpSize]) const {
    if (warp_id() == 0) scratch[lane_id()] = collect(own);
    __syncthreads();
    return scratch[lane_id()];
  }
};

__device__ inline void widen_if(bool condition, Range<u64>& range, u64 value) {
  range = {condition && value > range.most ? value : range.most,
           condition && ~value > range.least_inverted ? ~value : range.least_inverted};
}

/// The range that covers every thread's. It syncs the team. `shared.rank_range` must have been emptied before the last
/// barrier.
__device__ inline Range<u64> merge(Range<u64> range, const Team& team, SelectShared& shared) {
  raise_to_warp_max(shared.rank_range.most, range.most);
  raise_to_warp_max(shared.rank_range.least_inverted, range.least_inverted);
  team.sync();
  if (team.is_solo()) return shared.rank_range;
  if (warp_id() == 0) {
    range = team.collect(shared.rank_range);
    range = {warp_max(range.most), warp_max(range.least_inverted)};
    if (lane_id() == 0) shared.team_rank_range = range;
  }
  __syncthreads();
  return shared.team_rank_range;
}

}  // namespace kjit::kernels
