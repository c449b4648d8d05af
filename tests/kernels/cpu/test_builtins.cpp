// The emulator runs right kernels as the CUDA programming guide says.

#include <array>
#include <set>
#include <tuple>
#include <vector>

#include "support/catch.hpp"

// Last, since it defines CUDA's keywords.
#include <kjit/common/ptx.cuh>
#include <kjit/common/ptx_cluster.cuh>

namespace kjit::testing {
namespace {

constexpr u32 kAll = ~0U;

/// Whether `actual` and `expected` agree in each thread of a block, both given its number.
template <class Actual, class Expected>
void check_each_thread(u32 threads, const Actual& actual, const Expected& expected) {
  std::vector<i64> found(threads);
  std::vector<i64> wanted(threads);
  REQUIRE(emulator::run({.threads = {threads}}, [&] { found[threadIdx.x] = actual(threadIdx.x); }));
  for (u32 thread = 0; thread < threads; ++thread) wanted[thread] = expected(thread);
  CHECK(found == wanted);
}

}  // namespace

TEST_CASE("every thread of a three-dimensional grid runs once", "[emulator]") {
  std::multiset<std::array<u32, 6>> seen;
  REQUIRE(emulator::run({.blocks = {4, 3, 2}, .threads = {5, 7, 3}, .cluster = {2, 1, 2}}, [&] {
    seen.insert({blockIdx.x % gridDim.x, blockIdx.y % gridDim.y, blockIdx.z % gridDim.z, threadIdx.x % blockDim.x,
                 threadIdx.y % blockDim.y, threadIdx.z % blockDim.z});
  }));
  CHECK(seen.size() == 24 * 105);
  CHECK(std::set(seen.begin(), seen.end()).size() == 24 * 105);
}

TEST_CASE("shuffles take the right lane and stop at the edge of their group", "[emulator]") {
  check_each_thread(64, [](u32 t) { return __shfl_sync(kAll, t, 35); }, [](u32 t) { return t < 32 ? 3 : 35; });
  check_each_thread(64, [](u32 t) { return __shfl_sync(kAll, t, 1, 8); }, [](u32 t) { return (t & ~7U) + 1; });
  check_each_thread(64, [](u32 t) { return __shfl_up_sync(kAll, t, 2); }, [](u32 t) { return t % 32 < 2 ? t : t - 2; });
  check_each_thread(
      64, [](u32 t) { return __shfl_down_sync(kAll, t, 3, 16); }, [](u32 t) { return t % 16 > 12 ? t : t + 3; });
  check_each_thread(
      64, [](u32 t) { return __shfl_xor_sync(kAll, i64{t} << 40, 5); }, [](u32 t) { return i64{t ^ 5} << 40; });
}

TEST_CASE("votes and reductions cover the lanes of their mask", "[emulator]") {
  const auto own_half = [](u32 t) { return t < 16 ? 0x0000FFFFU : 0xFFFF0000U; };
  check_each_thread(
      32, [&](u32 t) { return __ballot_sync(own_half(t), t % 4 == 0); },
      [](u32 t) { return t < 16 ? 0x1111 : 0x11110000; });
  check_each_thread(64, [](u32 t) { return __any_sync(kAll, t == 40); }, [](u32 t) { return t >= 32; });
  check_each_thread(64, [](u32 t) { return __all_sync(kAll, t != 40); }, [](u32 t) { return t < 32; });
  check_each_thread(
      32, [&](u32 t) { return __reduce_add_sync(own_half(t), t); }, [](u32 t) { return t < 16 ? 120 : 376; });
  check_each_thread(32, [](u32 t) { return __reduce_min_sync(kAll, static_cast<int>(t) - 5); }, [](u32) { return -5; });
  check_each_thread(32, [](u32 t) { return __reduce_max_sync(kAll, t - 5); }, [](u32) { return 0xFFFFFFFF; });
}

TEST_CASE("barriers don't wait for threads that have exited", "[emulator]") {
  check_each_thread(
      100, [](u32 t) { return t < 70 ? __syncthreads_count(t % 2 == 1) : -1; }, [](u32 t) { return t < 70 ? 35 : -1; });
  check_each_thread(40, [](u32 t) { return t < 3 ? __ballot_sync(kAll, 1) : 0; }, [](u32 t) { return t < 3 ? 7 : 0; });
  check_each_thread(
      100, [](u32 t) { return __syncthreads_or(t == 99) + 2 * __syncthreads_and(t != 99); }, [](u32) { return 1; });
}

TEST_CASE("atomics return the old value", "[emulator]") {
  int count = 0;
  int least = 0;
  u32 most = 0;
  u32 bits = 0;
  std::set<int> tickets;
  REQUIRE(emulator::run({.threads = {20}}, [&] {
    tickets.insert(atomicAdd(&count, 1));
    atomicMin(&least, -static_cast<int>(threadIdx.x));
    atomicMax(&most, threadIdx.x);
    atomicOr(&bits, 1U << threadIdx.x);
  }));
  CHECK(std::tuple(count, least, most, bits) == std::tuple(20, -19, 19U, 0xFFFFFU));
  CHECK(std::tuple(tickets.size(), *tickets.begin()) == std::tuple(20U, 0));
}

TEST_CASE("the blocks of a cluster add into each other's shared memory", "[emulator]") {
  constexpr u32 kRounds = 20;
  std::vector<u32> sums(8);
  const auto kernel = [&] {
    u32& sum = dynamic_shared<u32>();
    for (u32 round = 0; round < kRounds; ++round) {
      if (threadIdx.x == 0) sum = 0;
      cluster_arrive();
      const u32 part = __reduce_add_sync(kAll, blockIdx.x);
      cluster_wait();
      if (threadIdx.x % 32 == 0) atomicAdd(cluster_map(&sum, (cluster_rank() + 1) % cluster_size()), part);
      cluster_sync();
      if (threadIdx.x == 1023) sums[blockIdx.x] += sum;
      __syncthreads();
    }
  };
  REQUIRE(emulator::run({.blocks = {8}, .threads = {1024}, .cluster = {4}, .shared_bytes = sizeof(u32)}, kernel));
  for (u32& sum : sums) sum /= 1024 * kRounds;
  CHECK(sums == std::vector<u32>{3, 0, 1, 2, 7, 4, 5, 6});
}

}  // namespace kjit::testing
