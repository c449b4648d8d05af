#pragma once

// How `bench` measures.

#include <chrono>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <span>

#include "cli/rig.hpp"

namespace kjit::cli {

using Seconds = std::chrono::duration<double>;

/// The time that the calling thread spends in one call.
struct HostCost {
  Seconds op{};
  Seconds bare{};
  double ratio = 0;   ///< The median over pairs of neighbouring batches, which cancels drift.
  double margin = 0;  ///< Half of that median's 95% confidence interval.
};

/// From making a Runtime to holding a launchable kernel, with the context already up.
struct Startup {
  Seconds cold_build{};
  Seconds disk_hit{};
  Seconds driver_load{};  ///< The driver's part of the disk hit.
};

class ScratchDirectory {
 public:
  ScratchDirectory();
  ScratchDirectory(const ScratchDirectory&) = delete;
  ScratchDirectory& operator=(const ScratchDirectory&) = delete;
  ~ScratchDirectory();

  /// The environment's settings, with this directory as the only cache and compiling allowed.
  Config config() const;

 private:
  std::filesystem::path path_;
};

/// It works in temporary caches, so the user's own neither changes nor affects a result.
class Meter {
 public:
  /// Launches the op on one set of inputs.
  using LaunchSet = std::function<void(std::int64_t set)>;

  Meter();

  Rig& rig() { return rig_; }

  /// How many distinct inputs of this size to rotate through, so that large cases miss L2.
  static std::int64_t sets(std::int64_t read_bytes);
  /// The room for a case's paged caches.
  std::int64_t cache_bytes() const;
  gpu::Buffer buffer(std::int64_t bytes) const { return {rig_.device, static_cast<std::size_t>(bytes)}; }
  gpu::Buffer random_buffer(std::int64_t bytes);

  /// Throws unless row `i` of `rows`, a device address, is in row `slots[i]` of the cache, and all the rest is zero.
  void expect_stored(const char* name, const gpu::Buffer& cache, const char* rows, std::int64_t row_bytes,
                     std::span<const std::int64_t> slots);

  /// The median time of a launch, over replays of a graph that rotates through the sets.
  Seconds launch_time(std::int64_t sets, const LaunchSet& launch);
  /// The same for a contiguous copy of each set, by the driver or by a kernel, whichever is faster at this size.
  Seconds copy_time(const gpu::Buffer& inputs, std::int64_t sets);
  /// For a kernel that reads each set and writes it back changed.
  Seconds in_place_time(const gpu::Buffer& inputs, std::int64_t sets);
  /// For a kernel that only reads each set.
  Seconds read_time(const gpu::Buffer& inputs, std::int64_t sets);

  HostCost host_cost(const std::function<void()>& op, const std::function<void()>& bare) const;
  static Startup startup(const Spec& spec);

 private:
  ScratchDirectory cache_;
  Rig rig_;
  Kernel helpers_;
};

}  // namespace kjit::cli
