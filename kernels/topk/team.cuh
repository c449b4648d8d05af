#pragma once

#include <kjit/topk/params.h>

#include <kjit/common/ptx_cluster.cuh>
#include <kjit/common/warp.cuh>

namespace kjit::kernels {

#ifdef __CUDA_ARCH__
constexpr bool kHasTeams = has_teams(__CUDA_ARCH__ / 10);
#else
constexpr bool kHasTeams = true;
#endif

/// The blocks that share a row: neighbours in a cluster, which may hold other teams too.
///
/// They mostly talk by mail, which needs no barrier and no fence. A block awaits all that is sent to it, so nothing is
/// sent to one that has exited.
struct Team {
  u32 size;
  u32 rank;

  __device__ static Team solo() { return {1, 0}; }

  __device__ bool is_solo() const { return !kHasTeams || size == 1; }
  __device__ bool is_leader() const { return !kHasTeams || rank == 0; }

  /// The same place in another member's shared memory.
  template <class T>
  __device__ T* in_member(u32 member, T* own) const {
    return cluster_map(own, cluster_rank() - rank + member);
  }

  /// This also waits until the cluster's other teams sync or exit, so only the rounds that seldom run use it.
  __device__ void sync() const {
    if (is_solo()) {
      __syncthreads();
    } else {
      cluster_arrive_shared();
      cluster_wait();
    }
  }

  template <int kSize>
  __device__ void send(u32 member, void* place, const Bytes<kSize>& value, u64& mailbox) const {
    send_mail(cluster_rank() - rank + member, place, value, mailbox);
  }

  /// Sends these vectors to every member's row for this block. The first kMinTopkBlock threads must call it.
  template <u32 kWords>
  __device__ void broadcast(const Bytes<16>* vectors, u32 (&rows)[kMaxTopkCluster][kWords], u64& mailbox) const {
    constexpr u32 kVectors = kWords / 4;
    static_assert(kVectors * kMaxTopkCluster <= kMinTopkBlock);
    const u32 vector = threadIdx.x % kVectors;
    if (threadIdx.x < size * kVectors)
      send(threadIdx.x / kVectors, &rows[rank][vector * 4], Bytes<16>(vectors[vector]), mailbox);
    if (threadIdx.x == kMinTopkBlock - 1) expect_mail(mailbox, size * sizeof(rows[0]));
  }
};

/// A cluster barrier must follow.
__device__ inline void open_inbox(SelectShared& shared) {
  if (threadIdx.x < kMailboxes) open_mailbox(shared.mailboxes[threadIdx.x]);
#pragma unroll 1
  for (u32 index = threadIdx.x; index < sizeof(Inbox) / sizeof(Bytes<16>); index += blockDim.x)
    reinterpret_cast<Bytes<16>*>(&shared.inbox)[index] = {};
}

/// Gives lane i the survivors of member i, and the other lanes zeros. Every thread calls it, once.
__device__ inline u32 gather_survivors(u32 own, const Team& team, SelectShared& shared) {
  u64& mailbox = shared.mailboxes[kSurvivorsMail];
  if (threadIdx.x < team.size) team.send(threadIdx.x, shared.inbox.survivors[team.rank], Bytes<8>{own}, mailbox);
  if (threadIdx.x == 0) expect_mail(mailbox, team.size * sizeof(Bytes<8>));
  await_mail(mailbox, 0);
  return lane_id() < team.size ? shared.inbox.survivors[lane_id()][0] : 0;
}

__device__ inline void widen_if(bool condition, Range<u64>& range, u64 value) {
  range = {condition && value > range.most ? value : range.most,
           condition && ~value > range.least_inverted ? ~value : range.least_inverted};
}

/// The range that covers every thread's. It syncs the team. `shared.rank_range` must have been emptied before the last
/// barrier, and is read by the other members until they next send.
__device__ inline Range<u64> merge(Range<u64> range, const Team& team, SelectShared& shared) {
  raise_to_warp_max(shared.rank_range.most, range.most);
  raise_to_warp_max(shared.rank_range.least_inverted, range.least_inverted);
  team.sync();
  if (team.is_solo()) return shared.rank_range;
  if (warp_id() == 0) {
    range = lane_id() < team.size ? *team.in_member(lane_id(), &shared.rank_range) : Range<u64>{};
    range = {warp_max(range.most), warp_max(range.least_inverted)};
    if (lane_id() == 0) shared.team_rank_range = range;
  }
  __syncthreads();
  return shared.team_rank_range;
}

}  // namespace kjit::kernels
