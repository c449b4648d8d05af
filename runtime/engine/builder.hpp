#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/log.hpp"
#include "base/once.hpp"
#include "base/refusal.hpp"
#include "cache/disk_cache.hpp"
#include "compile/precompiler.hpp"
#include "compile/toolkit.hpp"
#include "driver/driver.hpp"
#include "engine/counters.hpp"
#include "engine/queue.hpp"
#include "engine/recipes.hpp"

namespace kjit {

class Permit;
class RemoteCache;

struct Build {
  Entry entry;
  bool was_cached = false;
  std::vector<std::string> differences{};  ///< From the nearest entry, if it was compiled.
};

enum class Purpose : std::uint8_t {
  kUse,      ///< A launch may follow, which must not compile.
  kLook,     ///< The caller only wants to see the build.
  kPrewarm,  ///< Compiles even under `no_compile`, and doesn't wait for a refusal to lapse.
};

struct Request {
  Purpose purpose = Purpose::kUse;
  std::size_t jobs = 0;  ///< See `Width::asked`.

  bool insists() const { return purpose == Purpose::kPrewarm; }
};

/// "store_cache row_bytes=2048 for sm_90".
std::string label(const Spec& spec, Target target);

/// Whether a driver of this version, as cuDriverGetVersion gives it, loads that compiler's cubins.
inline bool driver_loads(int driver_version, CompilerVersion compiler) {
  return driver_version / 1000 >= compiler.major;
}

/// Gets a cubin from the disk cache, the remote one, or else the compiler. It remembers no builds, which the Engine
/// does, but it does remember which sources a compiler failed on.
class Builder {
 public:
  /// What was found on this host. It is looked for on first need, and again after a failure.
  struct Tools {
    std::optional<NvrtcFile> nvrtc;
    std::string why_no_nvrtc;
    SearchPath search;
  };

  Builder(const Config& config, const Log& log, Counters& counters, Driver& driver);

  /// The spec must be resolved and checked.
  Build build(const Spec& spec, Target target, Request request);

  /// Bypasses the cache.
  Compiled compile(const Spec& spec, Target target, bool with_ptx);

  const Tools& tools();
  WorkerProgram worker();
  const DiskCache& cache() const { return cache_; }
  const Recipes& recipes() const { return recipes_; }
  /// Null unless a server is named.
  RemoteCache* remote() const { return remote_.get(); }

 private:
  struct Job;

  const Tools& find_tools();
  Build build_with(const Tools& found, const Spec& spec, Target target, Request request);
  std::optional<Build> find_cached(Job& job);
  std::optional<Entry> find_entry(Job& job, const Digest& key);
  std::optional<Entry> find_on_trust(Job& job);
  std::optional<Digest> choose_on_trust(Job& job, std::span<const Description> builds) const;
  std::optional<Entry> fetch_entry(Job& job);
  [[noreturn]] void fail_uncached(const Job& job) const;
  Build compile_and_save(Job& job, Refusal& refusal, Permit& permit);
  const Recipe& whole_recipe(Job& job) const;
  Compiled run_compiler(Job& job, bool with_ptx);

  const Config* config_;
  const Log* log_;
  Counters* counters_;
  Driver* driver_;
  Toolkit toolkit_;
  DiskCache cache_;
  Recipes recipes_;
  Precompiler precompiler_;
  std::shared_ptr<RemoteCache> remote_;
  Latest<Tools> tools_;
  std::atomic<int> tool_finder_{0};
  Once<Path> worker_;
  std::atomic_flag warned_of_worker_;
  InsertOnlyTable<Refusal, 256> failed_compiles_;  ///< By the digest of the EntryId.
};

}  // namespace kjit
