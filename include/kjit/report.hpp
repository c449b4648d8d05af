#pragma once

// What a Runtime tells about its work and its surroundings.

#include <chrono>
#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

#include "kjit/target.hpp"
#include "kjit/template.hpp"

namespace kjit {

struct Stats {
  std::uint64_t memory_entries = 0;  ///< Modules loaded: one per specialization and context.
  std::uint64_t disk_hits = 0;
  std::uint64_t compiles = 0;
  std::uint64_t failures = 0;               ///< Compiles that gave no cubin.
  std::chrono::nanoseconds disk_time{};     ///< Hashing sources, and reading and writing the cache.
  std::chrono::nanoseconds compile_time{};  ///< Summed over threads.
  std::chrono::nanoseconds load_time{};     ///< In the driver, loading modules.

  std::uint64_t remote_hits = 0;
  std::uint64_t remote_uploads = 0;
  std::uint64_t remote_errors = 0;         ///< Requests that failed or timed out, and entries that were refused.
  std::chrono::nanoseconds remote_time{};  ///< Waiting for the server, and for other hosts' compiles.
};

enum class PrewarmStatus : std::uint8_t { kCompiled, kCached, kFailed };

struct Prewarmed {
  Spec spec;  ///< Resolved for the target.
  Target target;
  PrewarmStatus status = PrewarmStatus::kFailed;
  std::string error{};
  std::chrono::nanoseconds time{};
};

/// What one entry point uses, as ptxas reports it.
struct Resources {
  std::uint32_t registers = 0;
  std::uint32_t shared_bytes = 0;  ///< Static.
  std::uint32_t stack_bytes = 0;
  std::uint32_t spill_bytes = 0;  ///< Stores and loads together.
};

/// A build's inputs and outputs.
struct Inspection {
  struct Source {
    std::string name;
    std::string digest;
  };
  struct Entry {
    std::string expression;
    std::string symbol;
    Resources resources;
  };

  Spec spec;  ///< Resolved for the target.
  std::string target{};
  std::string key{};
  std::string compiler{};
  bool was_cached = false;
  std::vector<std::string> options{};
  std::vector<Source> sources{};
  std::vector<Entry> entries{};
  std::string cubin{};
  /// Why it had to be compiled: what differs from the nearest cached build of the spec, if there was one.
  std::vector<std::string> differences{};
};

enum class Health : std::uint8_t { kOk, kWarning, kError };

/// One line of `kjit doctor`.
struct Finding {
  std::string subject;  ///< "driver", "gpu", "nvrtc", "worker", "cache" or "remote".
  Health health = Health::kOk;
  std::string detail{};
  std::string fix{};
};

}  // namespace kjit
