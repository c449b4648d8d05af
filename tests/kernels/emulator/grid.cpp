#include "kernels/emulator/grid.hpp"

#include <sanitizer/common_interface_defs.h>

#include <algorithm>
#include <bit>
#include <cstdlib>
#include <iostream>
#include <numeric>
#include <string>

#include "kernels/emulator/cluster.hpp"
#include "kernels/emulator/memory.hpp"

kjit::emulator::Dim threadIdx, blockIdx, blockDim, gridDim;  // NOLINT(readability-identifier-naming)

namespace kjit::emulator {
namespace {

bool asserted = false;

Thread& self() { return Cluster::current().thread(); }

std::string position() {
  const auto show = [](const Dim& dim) {
    return "[" + std::to_string(dim.x) + "," + std::to_string(dim.y) + "," + std::to_string(dim.z) + "]";
  };
  return "block: " + show(blockIdx) + ", thread: " + show(threadIdx);
}

std::uint64_t seed() {
  const char* setting = std::getenv("KJIT_TEST_SEED");
  return setting != nullptr ? std::stoull(setting) : 0;
}

}  // namespace

bool run(const Grid& grid, const std::function<void()>& kernel) {
  static std::mt19937_64 random(seed());
  gridDim = grid.blocks;
  blockDim = grid.threads;
  asserted = false;

  std::vector<unsigned> places(grid.blocks.count() / grid.cluster.count());
  std::iota(places.begin(), places.end(), 0U);
  std::ranges::shuffle(places, random);

  // This catches plain loads and stores too, but only until the first thread waits. `check_global_access` is exact.
  hide_global_memory(grid.pdl);
  Cluster cluster(grid, kernel, random);
  for (const unsigned place : places) cluster.run(place);
  hide_global_memory(false);
  return !asserted;
}

unsigned lane() { return self().rank % kWarpSize; }

const Lanes& meet_warp(std::uint32_t mask, std::uint64_t value, std::string_view operation, Where where) {
  return Cluster::current().meet_warp(mask, value, operation, where);
}

int meet_block(bool vote, Where where) { return Cluster::current().meet_block(vote, where); }

unsigned block_rank() { return self().block->rank; }
unsigned cluster_blocks() { return Cluster::current().grid().cluster.count(); }
void arrive_in_cluster() { Cluster::current().arrive(); }
void wait_for_cluster(Where where) { Cluster::current().wait(where); }
void yield_to_cluster() { Cluster::current().yield(); }

void* shared_memory() { return self().block->shared; }

void* shared_memory_of(const void* own, unsigned rank) {
  Cluster& cluster = Cluster::current();
  const auto offset = std::bit_cast<std::size_t>(own) - std::bit_cast<std::size_t>(shared_memory());
  if (offset > cluster.grid().shared_bytes) fail("cluster_map of an address outside the block's shared memory");
  if (rank >= cluster_blocks()) fail("cluster_map to block " + std::to_string(rank) + ", which is not in the cluster");
  return cluster.blocks()[rank].shared + offset;
}

void wait_for_predecessor() {
  self().waited_for_predecessor = true;
  hide_global_memory(false);
}

void check_global_access(const void* address, std::size_t size) {
  if (Cluster::current().grid().pdl && !self().waited_for_predecessor) fail("global memory is touched before pdl_wait");
  if (std::bit_cast<std::size_t>(address) % size != 0)
    fail("a misaligned access of " + std::to_string(size) + " bytes");
}

void trip_assert(const char* op, const char* expected) {
  std::cerr << op << ": " << position() << " Assertion `" << expected << "` failed.\n";
  asserted = true;
  Cluster::current().abandon();
}

void fail(std::string_view problem) {
  std::cerr << "emulator: " << position() << ": " << problem << '\n';
  __sanitizer_print_stack_trace();
  std::cout.flush();
  std::_Exit(EXIT_FAILURE);
}

}  // namespace kjit::emulator
