#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "kjit/export.h"

namespace kjit {

enum class LogLevel : std::uint8_t { kTrace, kDebug, kInfo, kWarn, kError, kCritical, kOff };

/// Called on whichever thread logs, perhaps on several at once, with no lock held.
using LogSink = std::function<void(LogLevel level, std::string_view message)>;

/// A runtime's settings. Each comment names the variable that fills the field in `from_environment`.
struct KJIT_API Config {
  using Path = std::filesystem::path;

  /// KJIT_CACHE_DIR. Empty means $XDG_CACHE_HOME/kjit, then ~/.cache/kjit.
  Path cache_dir{};
  /// KJIT_CACHE_READ_DIRS: caches that are read after `cache_dir` and never written.
  std::vector<Path> cache_read_dirs{};
  /// KJIT_CACHE_MAX_SIZE: the cap on `cache_dir`, in bytes, or 0 for none. The least recently used entries go first.
  std::uint64_t cache_max_size = 0;
  /// KJIT_LOCK_TIMEOUT: how long another process's compile of the same kernel may stand still before it is repeated.
  std::chrono::milliseconds lock_timeout = std::chrono::seconds(10);

  /// KJIT_NO_COMPILE: a cache miss is an error, except in `prewarm`.
  bool no_compile = false;
  /// KJIT_RECORD: a manifest that gains each spec which is loaded, or which `can_use` says yes to.
  Path record{};
  /// KJIT_COMPILE_TIMEOUT. Time in the queue doesn't count.
  std::chrono::milliseconds compile_timeout = std::chrono::seconds(120);
  /// KJIT_COMPILE_MEMORY: the worker's cap, in bytes.
  std::uint64_t compile_memory = std::uint64_t{8} << 30U;
  /// KJIT_IN_PROCESS: run NVRTC in this process, without limits and at the mercy of its signal handlers.
  bool in_process = false;
  /// KJIT_WORKER: use exactly this worker program.
  Path worker{};

  /// KJIT_NVRTC_LIBRARY: use exactly this library.
  Path nvrtc_library{};
  /// KJIT_DRIVER_LIBRARY: use exactly this library.
  Path driver_library{};
  /// KJIT_CUDA_PATH: folders with lib/ or include/, searched first for NVRTC and for toolkit headers.
  std::vector<Path> cuda_path{};
  /// KJIT_KERNEL_PATH: searched for templates before the embedded ones.
  std::vector<Path> kernel_path{};

  /// KJIT_PDL: false turns programmatic dependent launch off for every kernel.
  bool pdl = true;
  /// KJIT_CLUSTERS: false makes ops take their paths for GPUs without thread-block clusters.
  bool clusters = true;

  /// KJIT_LOG.
  LogLevel log_level = LogLevel::kWarn;
  /// Empty writes to stderr.
  LogSink log_sink{};

  /// KJIT_JOBS: the most compiles that the process runs at once. 0 means as many as its CPUs and memory allow.
  std::size_t jobs = 0;
  /// Asked every 50 ms on a thread that waits for a build, and never on a hit. A yes ends the compile, and the call
  /// throws kCancelled.
  std::function<bool()> cancelled{};

  /// KJIT_LINE_INFO: builds every kernel with line tables, which name source files that a profiler can open.
  bool line_info = false;
  /// KJIT_PCH_MAX_SIZE: the cap on the precompiled headers that the process keeps, in bytes. 0 turns them off.
  std::uint64_t pch_max_size = std::uint64_t{1} << 30U;

  /// KJIT_REMOTE_CACHE: a Redis or Valkey server, as redis://[[user]:password@]host[:port][/db], or rediss:// for TLS.
  std::string remote_cache{};
  /// KJIT_REMOTE_TIMEOUT: the longest that the server may delay a build.
  std::chrono::milliseconds remote_timeout = std::chrono::seconds(1);
  /// KJIT_REMOTE_KEY_FILE: a secret that signs what is uploaded. What it has not signed is then refused.
  Path remote_key_file{};
  /// KJIT_REMOTE_READ_ONLY: write nothing to the server.
  bool remote_read_only = false;

  /// The defaults, overridden by the variables that are set and not empty. Throws for a malformed one.
  static Config from_environment();
  /// The same with another source of variables, which gives an empty string for one that is not set.
  static Config from_variables(const std::function<std::string(const char* name)>& lookup);
};

}  // namespace kjit
