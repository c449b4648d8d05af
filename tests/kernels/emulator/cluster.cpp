#include "kernels/emulator/cluster.hpp"

#include <algorithm>
#include <bit>
#include <cstdlib>
#include <map>
#include <numeric>
#include <string>
#include <utility>

#include "kernels/emulator/memory.hpp"

namespace kjit::emulator {
namespace {

using State = Thread::State;

constexpr std::uint64_t kAbsentLane = 0xDEADBEEF'DEADBEEF;

Cluster* running = nullptr;

/// Threads that never wait all run on the same fiber, whose stack stays in the CPU's cache.
std::vector<Fiber*>& idle_fibers() {
  static auto* const kIdle = new std::vector<Fiber*>;
  return *kIdle;
}

Dim unflatten(unsigned flat, const Dim& size) {
  return {flat % size.x, flat / size.x % size.y, flat / size.x / size.y};
}

std::span<Thread> lanes_of(Block& block, unsigned warp) {
  const std::span<Thread> rest = std::span(block.threads).subspan(std::size_t{warp} * kWarpSize);
  return rest.first(std::min<std::size_t>(rest.size(), kWarpSize));
}

std::uint32_t lane_bit(const Thread& thread) { return 1U << thread.rank % kWarpSize; }

std::string describe(const Where& where) { return where.file_name() + (":" + std::to_string(where.line())); }

/// Visits up to 32 places in a random order.
template <class Visit>
void in_any_order(std::size_t count, std::mt19937_64& random, const Visit& visit) {
  std::array<unsigned, kWarpSize> places{};
  const std::span order = std::span(places).first(count);
  std::iota(order.begin(), order.end(), 0U);
  std::ranges::shuffle(order, random);
  for (const unsigned place : order) visit(place);
}

}  // namespace

Cluster::Cluster(const Grid& grid, const std::function<void()>& kernel, std::mt19937_64& random)
    : grid_(&grid), kernel_(&kernel), random_(&random), blocks_(grid.cluster.count()) {}

Cluster& Cluster::current() { return *running; }

void Cluster::run(unsigned place) {
  running = this;
  reset(place);
  release(blocks_, State::kReady);
  while (!ready_.empty()) {
    Thread& next = *ready_.back();
    ready_.pop_back();
    resume(next);
  }
  if (live_ > 0) fail_deadlocked();
  running = nullptr;
}

void Cluster::reset(unsigned place) {
  const auto& [blocks, threads, cluster, shared_bytes, pdl] = *grid_;
  const Dim corner = unflatten(place, {blocks.x / cluster.x, blocks.y / cluster.y, blocks.z / cluster.z});
  for (unsigned rank = 0; Block & block : blocks_) {
    const Dim inner = unflatten(rank, cluster);
    block.rank = rank++;
    block.index = {corner.x * cluster.x + inner.x, corner.y * cluster.y + inner.y, corner.z * cluster.z + inner.z};
    block.shared = allocate_shared(shared_bytes);
    block.started = false;
    block.live = threads.count();
    block.threads.clear();
    block.warps.assign((block.live + kWarpSize - 1) / kWarpSize, {});
    for (unsigned flat = 0; flat < block.live; ++flat) {
      block.threads.push_back({.block = &block, .rank = flat, .index = unflatten(flat, threads)});
      block.warps[flat / kWarpSize].live |= lane_bit(block.threads.back());
    }
  }
  absent_ = live_ = cluster.count() * threads.count();
  phase_ = 0;
}

void Cluster::fiber_main() {
  for (;;) {
    (*running->kernel_)();
    idle_fibers().push_back(running->thread_->fiber);
    running->suspend(State::kExited, {});
  }
}

void Cluster::resume(Thread& thread) {
  if (thread.fiber == nullptr) {
    if (idle_fibers().empty()) idle_fibers().push_back(new Fiber(fiber_main));
    thread.fiber = idle_fibers().back();
    idle_fibers().pop_back();
  }
  if (!std::exchange(thread.block->started, true)) reveal_shared(thread.block->shared, grid_->shared_bytes);
  thread_ = &thread;
  threadIdx = thread.index;
  blockIdx = thread.block->index;
  thread.fiber->resume();

  switch (thread.state) {
    case State::kAtWarp:
      return try_release_warp(thread);
    case State::kAtBlock:
      return try_release_block(*thread.block);
    case State::kExited:
      return retire(thread);
    default:
      return;
  }
}

void Cluster::suspend(State state, Where where) {
  thread_->state = state;
  thread_->where = where;
  thread_->fiber->suspend();
}

void Cluster::yield() {
  ready_.insert(ready_.begin(), thread_);
  suspend(State::kReady, {});
}

void Cluster::abandon() {
  suspend(State::kExited, {});
  std::abort();
}

/// As on a GPU, no barrier waits for a thread that has exited.
void Cluster::retire(Thread& thread) {
  Block& block = *thread.block;
  --live_;
  if (thread.cluster_arrivals == phase_) --absent_;
  try_release_cluster();

  if (--block.live == 0) std::free(block.shared);  // Another block that touches it now is a use after free.
  try_release_block(block);

  block.warps[thread.rank / kWarpSize].live &= ~lane_bit(thread);
  if (block.warps[thread.rank / kWarpSize].waiting == 0) return;
  for (const Thread& other : lanes_of(block, thread.rank / kWarpSize)) {
    if (other.state == State::kAtWarp) try_release_warp(other);
  }
}

void Cluster::release(std::span<Block> blocks, State state) {
  in_any_order(blocks.size(), *random_, [&](unsigned rank) {
    Block& block = blocks[rank];
    in_any_order(block.warps.size(), *random_,
                 [&](unsigned warp) { release_lanes(lanes_of(block, warp), state, ~0U); });
  });
}

void Cluster::release_lanes(std::span<Thread> lanes, State state, std::uint32_t mask) {
  in_any_order(lanes.size(), *random_, [&](unsigned lane) {
    if (lanes[lane].state != state || (mask >> lane & 1U) == 0) return;
    lanes[lane].state = State::kReady;
    ready_.push_back(&lanes[lane]);
  });
}

const Lanes& Cluster::meet_warp(std::uint32_t mask, std::uint64_t value, std::string_view operation, Where where) {
  Thread& self = *thread_;
  if ((mask & lane_bit(self)) == 0) fail(std::string(operation) + "'s mask leaves out the calling lane");
  self.mask = mask;
  self.value = value;
  self.operation = operation;
  self.block->warps[self.rank / kWarpSize].waiting |= lane_bit(self);
  suspend(State::kAtWarp, where);
  return self.lanes;
}

void Cluster::try_release_warp(const Thread& member) {
  Warp& warp = member.block->warps[member.rank / kWarpSize];
  const std::uint32_t present = member.mask & warp.live;
  if ((warp.waiting & present) != present) return;

  const std::span<Thread> lanes = lanes_of(*member.block, member.rank / kWarpSize);
  Lanes met{.present = present};
  met.values.fill(kAbsentLane);
  for (const Thread& other : lanes) {
    if ((present & lane_bit(other)) == 0) continue;
    if (other.mask != member.mask || other.operation != member.operation) return;  // It is at another meeting.
    met.values[other.rank % kWarpSize] = other.value;
  }
  for (Thread& other : lanes) {
    if ((present & lane_bit(other)) != 0) other.lanes = met;
  }
  warp.waiting &= ~present;
  release_lanes(lanes, State::kAtWarp, present);
}

int Cluster::meet_block(bool vote, Where where) {
  Block& block = *thread_->block;
  if (block.waiting++ == 0) block.barrier = where;
  if (where.line() != block.barrier.line() || std::string_view(where.file_name()) != block.barrier.file_name()) {
    fail("a block's threads are at different barriers: " + describe(where) + " and " + describe(block.barrier));
  }
  block.votes += vote ? 1 : 0;
  suspend(State::kAtBlock, where);
  return block.last_votes;
}

void Cluster::try_release_block(Block& block) {
  if (block.waiting == 0 || block.waiting < block.live) return;
  block.waiting = 0;
  block.last_votes = std::exchange(block.votes, 0);
  release({&block, 1}, State::kAtBlock);
}

void Cluster::arrive() {
  if (thread_->cluster_arrivals++ != thread_->cluster_waits) fail("cluster_arrive twice with no cluster_wait between");
  --absent_;
  try_release_cluster();
}

void Cluster::wait(Where where) {
  if (++thread_->cluster_waits != thread_->cluster_arrivals) fail("cluster_wait with no cluster_arrive before it");
  if (thread_->cluster_arrivals > phase_) suspend(State::kAtCluster, where);
}

void Cluster::try_release_cluster() {
  if (absent_ > 0 || live_ == 0) return;
  ++phase_;
  absent_ = live_;
  release(blocks_, State::kAtCluster);
}

void Cluster::fail_deadlocked() {
  std::map<std::string, int> waiters;
  for (const Block& block : blocks_) {
    for (const Thread& thread : block.threads) {
      if (thread.state != State::kExited) ++waiters[describe(thread.where)];
    }
  }
  std::string report = "deadlock";
  for (const auto& [where, count] : waiters) report += "\n  " + std::to_string(count) + " threads wait at " + where;
  fail(report);
}

}  // namespace kjit::emulator
