// The emulator catches wrong kernels.

#include <array>
#include <functional>
#include <string>
#include <vector>

#include "kernels/harness/faults.hpp"
#include "support/catch.hpp"

// Last, since it defines CUDA's keywords.
#include <kjit/common/ptx.cuh>
#include <kjit/common/ptx_cluster.cuh>

namespace kjit::testing {
namespace {

struct Mistake {
  std::string report;
  emulator::Grid grid;
  std::function<void(char* global)> kernel;  ///< Given 100 bytes.
};

constexpr emulator::Grid kPair{.blocks = {2}, .cluster = {2}, .shared_bytes = 4};

void poke_other_block() { *cluster_map(&dynamic_shared<u32>(), 1 - cluster_rank()) = 1; }

const std::vector<Mistake> kMistakes{
    {"heap-buffer-overflow", {}, [](char* global) { load_global<16>(global + 96); }},
    {"misaligned access of 16", {}, [](char* global) { store_global<16>(global + 8, {}); }},
    {"misaligned address", {}, [](char* global) { *reinterpret_cast<u64*>(global + 4) = 0; }},
    {"before pdl_wait",
     {.threads = {64}, .pdl = true},
     [](char* global) {
       if (threadIdx.x != 7) pdl_wait();
       load_global<4>(global);
     }},
    {"use-after-poison", {.pdl = true}, [](char* global) { *global = 0; }},
    {"heap-buffer-overflow", {.shared_bytes = 12}, [](char*) { dynamic_shared<std::array<u32, 4>>()[3] = 0; }},
    {"use-after-poison", kPair, [](char*) { poke_other_block(); }},
    {"heap-use-after-free", kPair,
     [](char*) {
       cluster_sync();
       poke_other_block();
     }},
    {"no cluster_arrive", kPair, [](char*) { cluster_wait(); }},
    {"leaves out the calling lane", {.threads = {2}}, [](char*) { __syncwarp(1); }},
    {"different barriers",
     {.threads = {64}},
     [](char*) {
       if (threadIdx.x < 32) __syncthreads();
       __syncthreads();
     }},
    {"31 threads wait at",
     {.threads = {32}},
     [](char*) {
       if (threadIdx.x == 0) __syncwarp();
       __syncthreads();
     }},
};

/// Of 100 blocks, how many have a thread that reads shared memory before its neighbour has written it.
int blocks_with_stale_reads(u32 distance, const std::function<void()>& barrier) {
  std::array<int, 100> stale{};
  REQUIRE(emulator::run({.blocks = {100}, .threads = {64}, .shared_bytes = 64 * sizeof(u32)}, [&] {
    auto& words = dynamic_shared<u32[64]>();
    words[threadIdx.x] = threadIdx.x;
    barrier();
    if (words[threadIdx.x ^ distance] != (threadIdx.x ^ distance)) stale.at(blockIdx.x) = 1;
  }));
  return static_cast<int>(std::ranges::count(stale, 1));
}

}  // namespace

TEST_CASE("the emulator stops a kernel that does what a GPU leaves undefined", "[emulator][fault]") {
  const std::vector<Ending> endings = in_own_processes(kMistakes.size(), [](std::size_t index) {
    const gpu::Buffer global(rig().device, 100);
    std::ignore = emulator::run(kMistakes[index].grid, [&] { kMistakes[index].kernel(global.data()); });
  });
  for (std::size_t index = 0; index < kMistakes.size(); ++index) {
    CAPTURE(index);
    CHECK(endings[index].status != 0);
    CHECK_THAT(endings[index].output, mentions(kMistakes[index].report));
  }
}

TEST_CASE("a missing barrier gives a wrong result on the emulator", "[emulator]") {
  CHECK(blocks_with_stale_reads(1, [] {}) == 100);
  CHECK(blocks_with_stale_reads(1, [] { __syncwarp(); }) == 0);
  CHECK(blocks_with_stale_reads(32, [] { __syncwarp(); }) == 100);
  CHECK(blocks_with_stale_reads(32, [] { __syncthreads(); }) == 0);
}

}  // namespace kjit::testing
