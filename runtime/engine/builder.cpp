#include "engine/builder.hpp"

#include <algorithm>
#include <utility>

#include "cache/nearest.hpp"
#include "spec/manifest.hpp"

namespace kjit {
namespace {

/// For the middle of a sentence.
std::string aside(const std::vector<std::string>& differences) {
  return differences.empty() ? "" : text(" ({})", summarize(differences));
}

}  // namespace

std::string label(const Spec& spec, Target target) { return text("{} for {}", spec.text(target), target.name()); }

Builder::Builder(const Config& config, const Log& log, Counters& counters, Driver& driver)
    : config_(&config), log_(&log), counters_(&counters), driver_(&driver), toolkit_(config), cache_(config, log) {}

const Builder::Tools& Builder::tools() {
  return tools_.get([this] {
    Tools tools;
    try {
      tools.nvrtc = toolkit_.find_nvrtc();
    } catch (const Error& error) {
      if (error.kind() == ErrorKind::kIo) throw;
      tools.why_no_nvrtc = error.what();
    }
    tools.search = {config_->kernel_path, toolkit_.include_dirs(tools.nvrtc ? tools.nvrtc->path : Path())};
    return tools;
  });
}

const WorkerProgram& Builder::worker() {
  return worker_.get([this] {
    WorkerProgram worker{config_->worker, config_->compile_timeout, config_->compile_memory};
    if (worker.path.empty()) worker.path = find_worker();
    if (worker.path.empty() && !config_->in_process) {
      (*log_)(LogLevel::kWarn,
              "kjit/kjit-worker is not in {}, so NVRTC runs in this process, where it has no time limit and takes over "
              "SIGINT and SIGTERM while it compiles; install the worker or name it in KJIT_WORKER",
              own_directory());
    }
    return worker;
  });
}

Build Builder::build(const Spec& spec, Target target, bool may_compile) {
  const Stopwatch watch;
  Counters::Counter& disk_time = counters_->disk_nanoseconds;
  const Tools& found = tools();
  const Recipe recipe = timed(disk_time, [&] { return make_recipe(spec, target, found.search); });
  const Digest key = key_of(recipe);
  const std::string what = label(spec, target);

  const auto from_disk = [&]() -> std::optional<Build> {
    std::optional<Entry> entry = timed(disk_time, [&] { return find_cached(key, !may_compile || !found.nvrtc); });
    if (!entry) return std::nullopt;
    ++counters_->disk_hits;
    (*log_)(LogLevel::kDebug, "found {} in the cache", what);
    return Build{std::move(*entry), true};
  };
  if (std::optional<Build> hit = from_disk()) return std::move(*hit);
  if (!may_compile || !found.nvrtc) {
    // Any compiler's entry would have done, so none is named.
    const Description wanted = describe({key, {}}, {}, spec.text(target), recipe);
    const std::string why = aside(differences_from_nearest(cache_.layers(), wanted));
    if (may_compile) fail(ErrorKind::kToolchain, "{} is not cached{}, and {}", what, why, found.why_no_nvrtc);
    fail(ErrorKind::kNotCached, "{} is not cached{} and compiling is off; run: {}", what, why,
         prewarm_command(spec, target));
  }

  const EntryId id{key, found.nvrtc->identity};
  const std::unique_ptr<KeyLock> lock = cache_.lock(id, what);
  if (std::optional<Build> hit = from_disk()) return std::move(*hit);

  Compiled compiled = run_compiler(recipe, what, false);
  // On NFS a file just renamed into place may not be readable yet, so the caller gets the bytes in hand.
  Build build{{describe(id, compiled.compiler, spec.text(target), recipe), std::move(compiled.binary)}, false};
  timed(disk_time, [&] {
    build.differences = differences_from_nearest(cache_.layers(), build.entry.description);
    cache_.try_save(build.entry);
  });
  (*log_)(LogLevel::kInfo, "compiled {} in {:.3f} s{}", what, std::chrono::duration<double>(watch.elapsed()).count(),
          aside(build.differences));
  return build;
}

std::optional<Entry> Builder::find_cached(const Digest& key, bool any_compiler) {
  const auto is_loadable = [&](const Entry& entry) {
    const std::optional<int> version = driver_->version();
    return !version || driver_loads(*version, entry.description.compiler);
  };
  if (const std::optional<NvrtcFile>& nvrtc = tools().nvrtc) {
    std::optional<Entry> own = cache_.find({key, nvrtc->identity});
    if (!any_compiler || (own && is_loadable(*own))) return own;
  }
  std::vector<Entry> variants = cache_.find_variants(key);
  if (variants.empty()) return std::nullopt;

  // If the driver can load none, any will do to show the caller why.
  const auto loadable = variants.size() > 1 ? std::ranges::find_if(variants, is_loadable) : variants.end();
  return std::move(loadable != variants.end() ? *loadable : variants.front());
}

Compiled Builder::compile(const Spec& spec, Target target, bool with_ptx) {
  return run_compiler(make_recipe(spec, target, tools().search), label(spec, target), with_ptx);
}

Compiled Builder::run_compiler(const Recipe& recipe, const std::string& what, bool with_ptx) {
  const Tools& found = tools();
  try {
    if (!found.nvrtc) throw Error(ErrorKind::kToolchain, found.why_no_nvrtc);
    Compiled compiled = timed(counters_->compile_nanoseconds, [&] {
      return kjit::compile(config_->in_process ? WorkerProgram() : worker(), found.nvrtc->path, recipe, with_ptx);
    });
    ++counters_->compiles;
    if (!compiled.warnings.empty()) (*log_)(LogLevel::kWarn, "{}:\n{}", what, compiled.warnings);
    return compiled;
  } catch (const Error& error) {
    ++counters_->failures;
    fail(error.kind(), "cannot compile {}: {}", what, error.what());
  }
}

}  // namespace kjit
