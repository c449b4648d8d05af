#pragma once

// From a histogram in each block of the team to the bin that holds the k-th element.

#include <kjit/topk/take.cuh>

namespace kjit::kernels {

static_assert(kBinsPerThread == 4, "a thread's bins are one 16-byte access");

__device__ inline Bytes<16>& own_bins(SelectShared& shared) {
  return reinterpret_cast<Bytes<16>*>(shared.bins)[threadIdx.x];
}

__device__ inline void clear_bins(SelectShared& shared) {
  if (threadIdx.x < kMaxBinThreads) own_bins(shared) = {};
}

/// Readies the block for a selection. A barrier must follow.
__device__ inline void clear_selection(SelectShared& shared) {
  clear_bins(shared);
  if (threadIdx.x != 0) return;
  shared.taken = 0;
  shared.score_range = {};
}

/// The elements in the bins before a warp's, and in the warp's own.
struct Span {
  u32 before;
  u32 count;

  __device__ bool holds(u32 k) const { return before < k && before + count >= k; }
};

__device__ inline u32 sum_of(const Bytes<16>& counts) {
  return counts.words[0] + counts.words[1] + counts.words[2] + counts.words[3];
}

/// For the warp whose bins hold the k-th, with `before` elements ahead of them.
__device__ inline void publish_cut(Bytes<16> counts, u32 first_bin, u32 before, u32 k, SelectShared& shared) {
  Span bin{before + warp_running_sum(sum_of(counts)) - sum_of(counts), 0};
#pragma unroll
  for (u32 index = 0; index < kBinsPerThread; ++index) {
    bin = {bin.before + bin.count, counts.words[index]};
    if (bin.holds(k)) shared.cut = {first_bin + index, bin.before, bin.count, 0};
  }
}

/// Turns the block's bins into running totals, of which `before` are ahead of this thread's. It notes what is ahead of
/// each group too.
__device__ inline void accumulate_bins(Bytes<16> counts, u32 before, SelectShared& shared) {
  if (threadIdx.x >= kMaxBinThreads) return;
  const u32 group_bits = log2_of(bin_threads() / kWarpSize);
  if ((threadIdx.x & ((1U << group_bits) - 1)) == 0) shared.group_starts[threadIdx.x >> group_bits] = before;
#pragma unroll
  for (u32& count : counts.words) before = count += before;
  own_bins(shared) = counts;
}

/// The team's sum of the lane's words.
template <u32 kWords, u32 kSize = kWords / kWarpSize * kWordBytes>
__device__ __forceinline__ Bytes<kSize> sum_rows(const u32 (&rows)[kMaxTopkCluster][kWords]) {
  Bytes<kSize> sum{};
#pragma unroll
  for (const auto& row : rows) {
    const Bytes<kSize> terms = reinterpret_cast<const Bytes<kSize>*>(row)[lane_id()];
#pragma unroll
    for (u32 index = 0; index < kSize / kWordBytes; ++index) sum.words[index] += terms.words[index];
  }
  return sum;
}

/// For the first kMinTopkBlock threads. A sum over the team finds the group that has the k-th, and a second finds the
/// bin. The terms of that sum also tell where each block's winners and ties go.
__device__ __forceinline__ void find_team_cut(u32 k, u32 round, const Team& team, SelectShared& shared) {
  Inbox& inbox = shared.inbox;
  team.broadcast(reinterpret_cast<Bytes<16>*>(shared.group_starts), inbox.group_starts, shared.mailboxes[kGroupsMail]);
  await_mail(shared.mailboxes[kGroupsMail], round);
  const u32 group = log2_of(__ballot_sync(kAllLanes, sum_rows(inbox.group_starts).words[0] < k));
  const u32 first_bin = group * (bin_count() / kWarpSize);

  // A small block's groups are shorter than what is sent, but the k-th comes before the excess.
  team.broadcast(reinterpret_cast<Bytes<16>*>(shared.bins) + first_bin / kBinsPerThread, inbox.bin_ends,
                 shared.mailboxes[kBinsMail]);
  if (warp_id() != 0) return;
  await_mail(shared.mailboxes[kBinsMail], round);
  const Bytes<8> ends = sum_rows(inbox.bin_ends);
  const u32 bin = __reduce_min_sync(kAllLanes, ends.words[1] < k ? ~0U : 2 * lane_id() + (ends.words[0] < k ? 1 : 0));

  const u32 member = lane_id() % kMaxTopkCluster;
  const u32 above = bin > 0 ? inbox.bin_ends[member][bin - 1] : inbox.group_starts[member][group];
  const u32 count = inbox.bin_ends[member][bin] - above;
  const auto sum_below = [](u32 members, u32 term) {
    return __reduce_add_sync(kAllLanes, lane_id() < members ? term : 0);
  };
  const Cut cut{first_bin + bin, sum_below(team.size, above), sum_below(team.size, count),
                sum_below(team.rank, above * kOneWinner + count)};
  if (lane_id() != 0) return;
  shared.cut = cut;
  shared.taken = cut.earlier;
}

/// Begins and ends with a barrier. Each warp sums its bins, and in a lone block only those that hold the k-th get a
/// closer look. `round` counts the team's earlier cuts.
__device__ __forceinline__ Cut find_cut(u32 k, u32 round, const Team& team, SelectShared& shared) {
  __syncthreads();
  const Bytes<16> counts = threadIdx.x < kMaxBinThreads ? own_bins(shared) : Bytes<16>{};
  const auto before_warp = [&](u32 total) {
    if (lane_id() == kWarpSize - 1) shared.warp_totals[warp_id()] = total;
    __syncthreads();
    return __reduce_add_sync(kAllLanes, lane_id() < warp_id() ? shared.warp_totals[lane_id()] : 0U);
  };
  if (team.is_solo()) {
    const u32 total = __reduce_add_sync(kAllLanes, sum_of(counts));
    const u32 before = before_warp(total);
    if (Span{before, total}.holds(k)) publish_cut(counts, threadIdx.x * kBinsPerThread, before, k, shared);
  } else {
    const u32 running = warp_running_sum(sum_of(counts));
    accumulate_bins(counts, before_warp(running) + running - sum_of(counts), shared);
    __syncthreads();
    if (threadIdx.x < kMinTopkBlock) find_team_cut(k, round, team, shared);
  }
  __syncthreads();
  return shared.cut;
}

}  // namespace kjit::kernels
