#include "engine/builder.hpp"

#include <algorithm>
#include <utility>

#include "base/printable.hpp"
#include "cache/absent_headers.hpp"
#include "cache/nearest.hpp"
#include "compile/cubin.hpp"
#include "compile/header_report.hpp"
#include "engine/permit.hpp"
#include "remote/remote_build.hpp"
#include "spec/manifest.hpp"

namespace kjit {
namespace {

/// A source was edited between working out a key and reading the texts.
struct SourcesChanged {};

/// For the middle of a sentence.
std::string aside(const std::vector<std::string>& differences) {
  return differences.empty() ? "" : text(" ({})", summarize(differences));
}

Digest digest_of(const Builder::Tools& tools) {
  const NvrtcFile nvrtc = tools.nvrtc.value_or(NvrtcFile());
  std::vector<std::string> paths{nvrtc.path};
  paths.insert(paths.end(), tools.search.toolkit_dirs.begin(), tools.search.toolkit_dirs.end());
  return wire_digest(nvrtc.identity, tools.why_no_nvrtc, paths);
}

bool can_load(Driver& driver, const Entry& entry) {
  const std::optional<int> version = driver.version();
  return !version || driver_loads(*version, entry.description.compiler);
}

}  // namespace

/// A spec's sources as they are now, and what a look in the cache needs.
struct Builder::Job {
  const Tools* tools = nullptr;
  const Spec* spec = nullptr;
  Target target;
  Request request;
  bool may_compile = false;
  std::string what;
  RemoteBuild* remote = nullptr;
  Recipe recipe{};
  Digest key{};
  std::optional<Error> read_fault{};
  std::string doubt{};  ///< Why no build could be taken on trust.
  Stopwatch watch{};
};

std::string label(const Spec& spec, Target target) { return text("{} for {}", spec.text(target), target.name()); }

Builder::Builder(const Config& config, const Log& log, Counters& counters, Driver& driver)
    : config_(&config),
      log_(&log),
      counters_(&counters),
      driver_(&driver),
      toolkit_(config),
      cache_(config, log),
      recipes_(config, cache_, log),
      precompiler_(config.pch_max_size, log) {
  if (!config.remote_cache.empty()) remote_ = std::make_shared<RemoteCache>(config, log, counters);
}

const Builder::Tools& Builder::tools() {
  if (const Tools* known = tools_.peek()) return *known;
  const Claim claim(tool_finder_);
  return tools_.peek() != nullptr ? *tools_.peek() : find_tools();
}

/// Gives the same object for as long as nothing changes.
const Builder::Tools& Builder::find_tools() {
  Tools tools;
  try {
    tools.nvrtc = toolkit_.find_nvrtc([this] { return driver_->version(); });
  } catch (const Error& error) {
    if (error.kind() == ErrorKind::kIo) throw;
    tools.why_no_nvrtc = error.what();
  }
  tools.search = {config_->kernel_path, toolkit_.include_dirs(tools.nvrtc ? tools.nvrtc->path : Path())};
  const Digest digest = digest_of(tools);
  return tools_.set(digest, std::move(tools));
}

WorkerProgram Builder::worker() {
  const Path* path = worker_.offer([this] {
    Path found = config_->worker.empty() ? find_worker() : config_->worker;
    return found.empty() ? nullptr : std::make_unique<Path>(std::move(found));
  });
  if (path == nullptr && !config_->in_process && !warned_of_worker_.test_and_set()) {
    (*log_)(LogLevel::kWarn,
            "kjit/kjit-worker is not in {}, so NVRTC runs in this process, where it has no time limit and takes over "
            "SIGINT and SIGTERM while it compiles; install the worker or name it in KJIT_WORKER",
            own_directory());
  }
  return {path != nullptr ? *path : Path(), config_->compile_timeout, config_->compile_memory};
}

Build Builder::build(const Spec& spec, Target target, Request request) {
  const Tools& known = tools();
  try {
    return build_with(known, spec, target, request);
  } catch (const Error& error) {
    // NVRTC or its headers may have been installed, upgraded or moved since they were looked for.
    if (error.kind() == ErrorKind::kNotCached || error.kind() == ErrorKind::kIo || &find_tools() == &known) throw;
  }
  return build_with(tools(), spec, target, request);
}

Build Builder::build_with(const Tools& found, const Spec& spec, Target target, Request request) {
  Permit permit(*config_, *log_, cache_, {config_->jobs, request.jobs});
  RemoteBuild remote(remote_.get(), spec, target, recipes_.line_tables());
  for (bool is_stale = false;;) {
    Job job{&found, &spec, target, request, request.insists() || !config_->no_compile, label(spec, target), &remote};
    job.recipe = timed(counters_->disk_nanoseconds, [&] {
      return is_stale ? recipes_.make_whole(spec, target, found.search)
                      : recipes_.make(spec, target, found.search, &remote);
    });
    job.key = key_of(job.recipe);
    if (std::optional<Build> hit = find_cached(job)) return std::move(*hit);
    if (!job.may_compile || !found.nvrtc) fail_uncached(job);

    const Digest inputs = wire_digest(job.key, found.nvrtc->identity);
    Refusal& refusal = failed_compiles_[{inputs.high, inputs.low}];
    if (const Error* error = refusal.standing(request.insists())) throw Error(*error);

    Duty::run_all();
    const bool is_permitted = permit.try_acquire({job.key, found.nvrtc->identity});
    if (is_permitted) {
      const bool is_leased = remote.try_lease({job.key, found.nvrtc->identity});
      // The last holder of the lock or the lease may have finished since the first look.
      if (std::optional<Build> hit = find_cached(job)) return std::move(*hit);
      try {
        if (is_leased) return compile_and_save(job, refusal, permit);
      } catch (const SourcesChanged&) {
        is_stale = true;
        continue;
      }
      permit.end_turn();  // The lock stays, so that one process of a host waits on the server for all.
    }
    job.recipe = {};  // The sources may be many megabytes, and the line long.
    is_permitted ? remote.wait(job.what) : permit.wait(job.what);
  }
}

std::optional<Build> Builder::find_cached(Job& job) {
  std::optional<Entry> entry = timed(counters_->disk_nanoseconds, [&] {
    std::optional<Entry> found = find_entry(job, job.key);
    // Release 0.1 filed it under the plain key. A heavy template's texts aren't at hand to work that out.
    if (!found && job.recipe.family && !job.recipe.is_heavy) found = find_entry(job, plain_key_of(job.recipe));
    if (!found && (!job.may_compile || !job.tools->nvrtc)) found = find_on_trust(job);
    return found;
  });
  if (!entry) {
    entry = fetch_entry(job);
    return entry ? std::optional(Build{std::move(*entry), true}) : std::nullopt;
  }
  try {
    check_loadable(entry->binary, job.recipe.entries, job.target);  // Release 0.1 cached whatever NVRTC gave.
  } catch (const Error& error) {
    fail(error.kind(), "cannot load {}: {}", job.what, error.what());
  }
  ++counters_->disk_hits;
  (*log_)(LogLevel::kDebug, "found {} in the cache", job.what);
  if (job.request.insists()) {
    if (job.recipe.is_heavy) recipes_.share(*job.spec, job.tools->search, *job.remote);
    job.remote->replenish(*entry);
  }
  return Build{std::move(*entry), true};
}

/// From the remote cache, and onto the disk. It chooses among compilers as `find_entry` does.
std::optional<Entry> Builder::fetch_entry(Job& job) {
  const std::optional<NvrtcFile>& nvrtc = job.tools->nvrtc;
  const bool can_compile = job.may_compile && nvrtc;
  const auto is_loadable = [this](const Entry& variant) { return can_load(*driver_, variant); };
  std::optional<Entry> entry =
      can_compile ? job.remote->find({job.key, nvrtc->identity}) : job.remote->find_variant(job.key, is_loadable);
  if (!entry && !can_compile && job.doubt.empty()) {
    const auto choose = [&](std::span<const Description> builds) { return choose_on_trust(job, builds); };
    const Digest& file = job.recipe.sources[RemoteBuild::kTemplateSource].file_digest;
    entry = job.remote->find_in_family(file, choose, is_loadable);
  }
  if (!entry) return std::nullopt;
  ++counters_->remote_hits;
  timed(counters_->disk_nanoseconds, [&] { cache_.try_save(*entry); });
  (*log_)(LogLevel::kInfo, "fetched {} from the remote cache in {:.3f} s", job.what,
          std::chrono::duration<double>(job.watch.elapsed()).count());
  return entry;
}

/// Where there will be no compile, any compiler's entry will do.
std::optional<Entry> Builder::find_entry(Job& job, const Digest& key) {
  const auto is_loadable = [&](const Entry& entry) { return can_load(*driver_, entry); };
  if (const std::optional<NvrtcFile>& nvrtc = job.tools->nvrtc) {
    std::optional<Entry> own = cache_.find({key, nvrtc->identity}, &job.read_fault);
    if (job.may_compile || (own && is_loadable(*own))) return own;
  }
  std::vector<Entry> variants = cache_.find_variants(key, &job.read_fault);
  if (variants.empty()) return std::nullopt;

  const auto loadable =
      variants.size() > 1 || job.read_fault ? std::ranges::find_if(variants, is_loadable) : variants.begin();
  if (loadable != variants.end()) return std::move(*loadable);
  // If the driver can load none, any will do to show the caller why. But the one that it can may have gone unread.
  return job.read_fault ? std::nullopt : std::optional(std::move(variants.front()));
}

std::optional<Entry> Builder::find_on_trust(Job& job) {
  const std::uint64_t family = family_of(*job.spec, job.target, recipes_.line_tables());
  const std::optional<Digest> key = choose_on_trust(job, builds_of_family(cache_.layers(), family));
  return key ? find_entry(job, *key) : std::nullopt;
}

std::optional<Digest> Builder::choose_on_trust(Job& job, std::span<const Description> builds) const {
  if (builds.empty()) return std::nullopt;
  SourceSet sources = recipes_.sources_of(*job.spec, job.tools->search);
  const std::optional<Digest> key = choose_build(builds, sources, has_line_table(job.recipe), job.doubt);
  if (key) (*log_)(LogLevel::kInfo, "taking the sources of {} that this host lacks on trust", job.what);
  return key;
}

void Builder::fail_uncached(const Job& job) const {
  if (job.read_fault) fail(ErrorKind::kIo, "cannot tell whether {} is cached: {}", job.what, job.read_fault->what());
  // Any compiler's entry would have done, so none is named.
  const Description wanted = describe({job.key, {}}, {}, job.spec->text(job.target), job.recipe);
  const std::string why =
      job.doubt.empty() ? aside(differences_from_nearest(cache_.layers(), wanted)) : text(" ({})", job.doubt);
  if (job.may_compile)
    fail(ErrorKind::kToolchain, "{} is not cached{}, and {}", job.what, why, job.tools->why_no_nvrtc);
  fail(ErrorKind::kNotCached, "{} is not cached{} and compiling is off; run: {}", job.what, why,
       prewarm_command(*job.spec, job.target));
}

Build Builder::compile_and_save(Job& job, Refusal& refusal, Permit& permit) {
  Compiled compiled =
      refusal.attempt(Refusal::Retry::kSparingly, job.request.insists(), [&] { return run_compiler(job, false); });
  permit.end_turn();

  // On NFS a file just renamed into place may not be readable yet, so the caller gets the bytes in hand.
  const EntryId id{job.key, compiled.identity};
  Build build{{describe(id, compiled.compiler, job.spec->text(job.target), job.recipe), std::move(compiled.binary)}};
  timed(counters_->disk_nanoseconds, [&] {
    build.differences = differences_from_nearest(cache_.layers(), build.entry.description);
    cache_.try_save(build.entry);
  });
  (*log_)(LogLevel::kInfo, "compiled {} in {:.3f} s{}", job.what,
          std::chrono::duration<double>(job.watch.elapsed()).count(), aside(build.differences));
  if (job.recipe.is_heavy) recipes_.share(*job.spec, job.tools->search, *job.remote);
  job.remote->upload(build.entry, job.request.insists());
  if (compiled.identity != job.tools->nvrtc->identity) find_tools();  // It was upgraded in place.
  return build;
}

Compiled Builder::compile(const Spec& spec, Target target, bool with_ptx) {
  Turn turn({config_->jobs});
  turn.take();
  Job job{&find_tools(), &spec, target, {}, true, label(spec, target)};
  job.recipe = recipes_.make_whole(spec, target, job.tools->search);
  return run_compiler(job, with_ptx);
}

const Recipe& Builder::whole_recipe(Job& job) const {
  if (!job.recipe.is_outline) return job.recipe;
  job.recipe = recipes_.make_whole(*job.spec, job.target, job.tools->search);
  if (key_of(job.recipe) != job.key) throw SourcesChanged();
  return job.recipe;
}

Compiled Builder::run_compiler(Job& job, bool with_ptx) {
  const Tools& found = *job.tools;
  const std::string& what = job.what;
  try {
    if (!found.nvrtc) throw Error(ErrorKind::kToolchain, found.why_no_nvrtc);
    Compiled compiled = timed(counters_->compile_nanoseconds, [&] {
      return precompiler_.compile({config_->in_process ? WorkerProgram() : worker(), found.nvrtc->path,
                                   found.nvrtc->identity, &job.recipe,
                                   [&]() -> const Recipe& { return whole_recipe(job); }, with_ptx, what});
    });
    ++counters_->compiles;
    if (!compiled.warnings.empty()) (*log_)(LogLevel::kWarn, "{}:\n{}", what, compiled.warnings);
    return compiled;
  } catch (const Error& error) {
    ++counters_->failures;
    const bool is_rejected = error.kind() == ErrorKind::kCompile && found.nvrtc;
    const std::string headers =
        is_rejected ? explain_headers(job.recipe, found.search, found.nvrtc->path, error.what()) : "";
    const std::string message = printable_lines(text("cannot compile {}: {}{}", what, error.what(), headers));
    if (dynamic_cast<const Verdict*>(&error) != nullptr) throw Verdict(error.kind(), message);
    throw Error(error.kind(), message);
  }
}

}  // namespace kjit
