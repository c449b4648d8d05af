#pragma once

// Runs a grid on the CPU, one cluster at a time, with each thread as a fiber.

#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <source_location>
#include <string_view>

#pragma GCC visibility push(default)

namespace kjit::emulator {

inline constexpr unsigned kWarpSize = 32;

struct Dim {
  unsigned x = 1, y = 1, z = 1;

  unsigned count() const { return x * y * z; }
};

struct Grid {
  Dim blocks{};
  Dim threads{};
  Dim cluster{};
  std::size_t shared_bytes = 0;
  bool pdl = false;
};

/// False if a thread tripped a device assert. Only one grid may run at a time.
[[nodiscard]] bool run(const Grid& grid, const std::function<void()>& kernel);

// The rest is for the running thread, through builtins.hpp and ptx*.cuh.

using Where = std::source_location;

/// What the lanes of a warp brought to a meeting. The values of absent lanes are garbage.
struct Lanes {
  std::uint32_t present = 0;
  std::array<std::uint64_t, kWarpSize> values{};
};

unsigned lane();
/// Waits for the lanes of `mask` that have not exited. All must name the same `operation`.
const Lanes& meet_warp(std::uint32_t mask, std::uint64_t value, std::string_view operation, Where where);
/// Waits for the threads of the block that have not exited, and counts their votes.
int meet_block(bool vote, Where where);

unsigned block_rank();
unsigned cluster_blocks();
void arrive_in_cluster();
void wait_for_cluster(Where where);
void yield_to_cluster();

void* shared_memory();
void* shared_memory_of(const void* own, unsigned rank);

void wait_for_predecessor();
void check_global_access(const void* address, std::size_t size);
[[noreturn]] void trip_assert(const char* op, const char* expected);

/// Reports what a GPU would leave undefined, and ends the process.
[[noreturn]] void fail(std::string_view problem);

}  // namespace kjit::emulator

// NOLINTBEGIN(readability-identifier-naming)
extern kjit::emulator::Dim threadIdx, blockIdx, blockDim, gridDim;
// NOLINTEND(readability-identifier-naming)

#pragma GCC visibility pop
