#pragma once

// How `bench` measures.

#include <chrono>
#include <cstdint>
#include <filesystem>
#include <functional>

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

struct Timing {
  Seconds op{};
  Seconds limit{};  ///< Of moving the same bytes and computing nothing.
};

/// It works in temporary caches, so the user's own neither changes nor affects a result.
class Meter {
 public:
  Meter();

  /// Checks the op's output first, and throws if that is wrong.
  Timing time(const workloads::Case& timed, workloads::Limit limit) const;

 private:
  Seconds limit_time(workloads::Limit limit, std::int64_t bytes, std::int64_t sets) const;

  ScratchDirectory cache_;
  OpenRig rig_;
  Kernel helpers_;
};

HostCost host_cost(const std::function<void()>& op, const std::function<void()>& bare);
HostCost store_cache_host_cost();
Startup startup_cost(const Spec& spec);

}  // namespace kjit::cli
