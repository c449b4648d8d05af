#pragma once

// Deals the grid's spare blocks out to the batch's longest rows.
//
// A row gets a team of 2, 4, 8 or 16 spares, enough that none has more than a certain share of it, and the share is the
// least that the spares suffice for. Every block that needs to know works that out from the same lengths by the same
// steps, so they agree without an exchange, and there is no plan to go stale.

#include <kjit/common/slots.cuh>
#include <kjit/topk/team.cuh>

namespace kjit::kernels {

/// A row, and the blocks that may work on it.
struct Job {
  u32 row;
  Team team;
};

/// Lengths and shares are rounded up to one of 32 grades, each about a fifth above the last.
constexpr u32 kGradeBits = 2;
constexpr u32 kGradesPerDoubling = 1U << kGradeBits;
constexpr u32 kLeastShare = 8192;

/// It is 0 up to kLeastShare, and for a row that isn't to be shared.
__device__ inline u32 grade_of(u32 length, u32 solo_length) {
  const auto step = [](u32 number) { return __float_as_uint(static_cast<float>(number)) >> (23 - kGradeBits); };
  return length <= max(solo_length, kLeastShare) ? 0 : min(step(length - 1) - step(kLeastShare) + 1, kWarpSize - 1);
}

/// The lengths of all rows, one in each thread. Making it requests them.
class Census {
 public:
  __device__ explicit Census(const TopkParams& p) : length_(p.lengths, threadIdx.x) {
    if (kHasTeams && p.grid.spares != 0 && threadIdx.x < p.rows) length_.request();
  }

  /// Finds the share. It has a barrier, and `shared.grades` must have been cleared before the last one.
  __device__ __forceinline__ void settle(const TopkParams& p, u32 solo_length, SelectShared& shared) {
    grade_ = grade_of(length_.clamped(p.max_length), solo_length);
    if (grade_ != 0) shared_increment(shared_address(&shared.grades[grade_]));
    __syncthreads();
    const u32 count = shared.grades[lane_id()];
    longer_ = __reduce_add_sync(kAllLanes, count) - warp_running_sum(count);

    // Lane i tries a share of grade i. A row takes two blocks, and twice as many again for each doubling.
    u32 needed = longer_;
#pragma unroll
    for (u32 shift = 0; 1U << shift < kMaxTopkCluster; ++shift) needed += rows_beyond(lane_id(), shift) << shift;
    share_ = __popc(__ballot_sync(kAllLanes, needed > p.grid.spares));
  }

  __device__ bool is_shared(u32 grade) const { return grade > share_; }

  /// The job of the spare with this number, whose team has no members if there is none. The row's length is left in
  /// `shared`. Larger teams come first, so no team straddles two clusters.
  __device__ __forceinline__ Job job_of(const TopkParams& p, u32 spare, SelectShared& shared) const {
    u32 shift = log2_of(cluster_size());
    u32 larger = 0;
#pragma unroll 1
    for (; shift > 0; --shift) {
      const u32 teams = rows_beyond(share_, shift - 1) - larger;
      if (spare < teams << shift) break;
      spare -= teams << shift;
      larger += teams;
    }
    if (shift == 0) return {};

    const u32 doublings = is_shared(grade_) ? (grade_ - share_ + kGradesPerDoubling - 1) / kGradesPerDoubling : 0;
    const bool is_alike = min(doublings, log2_of(cluster_size())) == shift;
    const u32 alike = __ballot_sync(kAllLanes, is_alike);
    if (lane_id() == 0) shared.warp_totals[warp_id()] = __popc(alike);
    __syncthreads();
    const u32 before = __reduce_add_sync(kAllLanes, lane_id() < warp_id() ? shared.warp_totals[lane_id()] : 0U);
    if (is_alike && before + __popc(alike & ((1U << lane_id()) - 1)) == spare >> shift) {
      shared.spare_row = threadIdx.x;
      shared.spare_length = length_.clamped(p.max_length);
    }
    __syncthreads();
    return {shared.spare_row, {1U << shift, spare & ((1U << shift) - 1)}};
  }

 private:
  /// The rows whose teams have more than 2^shift blocks, with a share of this grade.
  __device__ u32 rows_beyond(u32 share, u32 shift) const {
    const u32 rows = __shfl_sync(kAllLanes, longer_, min(share + shift * kGradesPerDoubling, kWarpSize - 1));
    return 1U << shift < cluster_size() ? rows : 0;
  }

  IndexRef length_;
  u32 grade_ = 0;
  u32 longer_ = 0;  ///< In lane i, the rows above grade i.
  u32 share_ = 0;
};

}  // namespace kjit::kernels
