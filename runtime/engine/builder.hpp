#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/log.hpp"
#include "base/once.hpp"
#include "cache/disk_cache.hpp"
#include "compile/compiler.hpp"
#include "compile/toolkit.hpp"
#include "driver/driver.hpp"
#include "engine/counters.hpp"

namespace kjit {

struct Build {
  Entry entry;
  bool was_cached = false;
  std::vector<std::string> differences{};  ///< From the nearest entry, if it was compiled.
};

/// "store_cache row_bytes=2048 for sm_90".
std::string label(const Spec& spec, Target target);

/// Whether a driver of this version, as cuDriverGetVersion gives it, loads that compiler's cubins.
inline bool driver_loads(int driver_version, CompilerVersion compiler) {
  return driver_version / 1000 >= compiler.major;
}

/// Gets a cubin from the disk cache, or else from the compiler. It remembers no builds; the Engine does.
class Builder {
 public:
  /// What was found on this host. Looked for once, on first need.
  struct Tools {
    std::optional<NvrtcFile> nvrtc;
    std::string why_no_nvrtc;
    SearchPath search;
  };

  Builder(const Config& config, const Log& log, Counters& counters, Driver& driver);

  /// The spec must be resolved and checked.
  Build build(const Spec& spec, Target target, bool may_compile);

  /// Bypasses the cache.
  Compiled compile(const Spec& spec, Target target, bool with_ptx);

  const Tools& tools();
  const WorkerProgram& worker();
  const DiskCache& cache() const { return cache_; }

 private:
  std::optional<Entry> find_cached(const Digest& key, bool any_compiler);
  Compiled run_compiler(const Recipe& recipe, const std::string& what, bool with_ptx);

  const Config* config_;
  const Log* log_;
  Counters* counters_;
  Driver* driver_;
  Toolkit toolkit_;
  DiskCache cache_;
  Once<Tools> tools_;
  Once<WorkerProgram> worker_;
};

}  // namespace kjit
