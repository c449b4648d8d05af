#pragma once

#include <cstdint>
#include <functional>
#include <random>
#include <span>
#include <string_view>
#include <vector>

#include "kernels/emulator/fiber.hpp"
#include "kernels/emulator/grid.hpp"

namespace kjit::emulator {

struct Block;

struct Thread {
  enum class State : std::uint8_t { kReady, kAtWarp, kAtBlock, kAtCluster, kExited };

  Block* block = nullptr;
  unsigned rank = 0;  ///< In its block.
  Dim index{};
  State state = State::kReady;
  Fiber* fiber = nullptr;
  Where where{};  ///< Of its latest wait.
  bool waited_for_predecessor = false;

  std::uint32_t mask = 0;
  std::uint64_t value = 0;
  std::string_view operation{};
  Lanes lanes{};

  unsigned cluster_arrivals = 0;
  unsigned cluster_waits = 0;
};

/// One bit for each lane.
struct Warp {
  std::uint32_t live = 0;
  std::uint32_t waiting = 0;
};

struct Block {
  unsigned rank = 0;  ///< In its cluster.
  Dim index{};
  char* shared = nullptr;
  bool started = false;
  std::vector<Thread> threads{};
  std::vector<Warp> warps{};
  unsigned live = 0;

  unsigned waiting = 0;
  Where barrier{};
  int votes = 0;
  int last_votes = 0;
};

/// Schedules the threads of one cluster, which is one block in a launch without clusters.
///
/// Released threads are shuffled warp by warp, and the latest released run first. So one warp gets as far ahead of the
/// others as the kernel's barriers let it, and so does one block. A missing barrier then shows as a wrong result.
class Cluster {
 public:
  Cluster(const Grid& grid, const std::function<void()>& kernel, std::mt19937_64& random);

  /// Runs the cluster at this place among the grid's clusters.
  void run(unsigned place);

  const Grid& grid() const { return *grid_; }
  std::span<Block> blocks() { return blocks_; }

  // For the running thread.
  static Cluster& current();
  Thread& thread() { return *thread_; }
  const Lanes& meet_warp(std::uint32_t mask, std::uint64_t value, std::string_view operation, Where where);
  int meet_block(bool vote, Where where);
  void arrive();
  void wait(Where where);
  /// Lets every other thread that is ready go first.
  void yield();
  /// Ends the thread without returning from the kernel.
  [[noreturn]] void abandon();

 private:
  static void fiber_main();

  void reset(unsigned place);
  void resume(Thread& thread);
  void suspend(Thread::State state, Where where);
  void retire(Thread& thread);
  void release(std::span<Block> blocks, Thread::State state);
  void release_lanes(std::span<Thread> lanes, Thread::State state, std::uint32_t mask);
  void try_release_warp(const Thread& member);
  void try_release_block(Block& block);
  void try_release_cluster();
  [[noreturn]] void fail_deadlocked();

  const Grid* grid_;
  const std::function<void()>* kernel_;
  std::mt19937_64* random_;
  std::vector<Block> blocks_;
  std::vector<Thread*> ready_;
  Thread* thread_ = nullptr;
  unsigned live_ = 0;
  unsigned phase_ = 0;   ///< How often the cluster's barrier has opened.
  unsigned absent_ = 0;  ///< Live threads yet to arrive in this phase.
};

}  // namespace kjit::emulator
