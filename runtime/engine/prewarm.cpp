#include "engine/prewarm.hpp"

#include <algorithm>
#include <mutex>
#include <set>
#include <tuple>

#include "cache/sweep.hpp"
#include "engine/parallel.hpp"
#include "engine/queue.hpp"
#include "engine/winners.hpp"

namespace kjit {
namespace {

struct Stored {
  EntryId id;
  std::uint64_t bytes = 0;  ///< Only under a cap.
};

/// Empty for a failure.
std::optional<Stored> prewarm_one(Engine& engine, bool is_gpu, Request request, Prewarmed& result) {
  const Stopwatch watch;
  std::optional<Stored> stored;
  try {
    const Outcome outcome = engine.build_loadable(result.spec, {result.target, is_gpu}, request);
    const Entry& entry = outcome.value().entry;
    result.target = outcome.target;
    // Dispatch makes do with memory, and the entry may have been cleared since. Prewarming promises the disk.
    const DiskCache& cache = engine.builder().cache();
    if (!cache.find(entry.description.id)) cache.save(entry);
    result.status = outcome.compiled_now ? PrewarmStatus::kCompiled : PrewarmStatus::kCached;
    stored = {entry.description.id, engine.config().cache_max_size != 0 ? encode_entry(entry).size() : 0};
  } catch (const Error& error) {
    result.error = error.what();
  }
  result.time = watch.elapsed();
  return stored;
}

/// Under a cap, a prewarm's later entries may have pushed out its earlier ones, or be bound to go at the next write.
void check_against_cap(Engine& engine, std::span<const std::optional<Stored>> entries, std::span<Prewarmed> results) {
  const std::uint64_t cap = engine.config().cache_max_size;
  const DiskCache& cache = engine.builder().cache();
  std::set<EntryId> counted;
  std::uint64_t bytes = 0;
  std::vector<Prewarmed*> evicted;
  for (std::size_t index = 0; index < entries.size(); ++index) {
    if (!entries[index]) continue;
    const EntryId& id = entries[index]->id;
    const auto holds_it = [&](const Store& store) { return store.peek(id).has_value(); };
    if (std::ranges::any_of(cache.read_only(), holds_it)) continue;
    if (counted.insert(id).second) bytes += entries[index]->bytes;
    if (std::ranges::none_of(cache.layers(), holds_it)) evicted.push_back(&results[index]);
  }

  const bool too_big = bytes > low_water(cap);
  if (too_big && evicted.empty()) engine.log()(LogLevel::kWarn, "{}", too_big_for_cap(bytes, cap));
  for (Prewarmed* result : evicted) {
    result->status = PrewarmStatus::kFailed;
    result->error = "evicted before the prewarm ended: " +
                    (too_big ? too_big_for_cap(bytes, cap) : "others are filling the cache to KJIT_CACHE_MAX_SIZE");
  }
}

}  // namespace

std::vector<Prewarmed> prewarm(Engine& engine, std::span<const Spec> specs, const PrewarmOptions& options) {
  const Request request{Purpose::kPrewarm, options.jobs};
  std::vector<Target> targets = options.targets;
  if (targets.empty() && !specs.empty()) {
    for (const Destination destination : engine.local_gpus(request)) targets.push_back(destination.target);
  }

  std::vector<Prewarmed> results;
  std::set<std::tuple<std::uint64_t, Target, std::vector<std::int64_t>>> seen;
  const auto add = [&](const Spec& spec, Target target) {
    const Spec resolved = engine.resolve(spec, target);
    const std::span<const std::int64_t> values = resolved.values();
    if (seen.insert({spec.template_id(), target, {values.begin(), values.end()}}).second)
      results.push_back({resolved, target});
  };

  std::vector<std::optional<Stored>> entries;
  std::mutex reporting;
  std::size_t done = 0;
  const auto build_the_rest = [&] {
    const std::size_t first = entries.size();
    entries.resize(results.size());
    const std::size_t threads = options.jobs != 0 ? options.jobs : Width{engine.config().jobs}.value();
    for_each_index(results.size() - first, threads, [&](std::size_t index) {
      entries[first + index] = prewarm_one(engine, options.targets.empty(), request, results[first + index]);
      const std::scoped_lock lock(reporting);
      if (options.progress) options.progress(results[first + index], ++done, results.size());
    });
  };

  for (const Spec& spec : specs) {
    for (const Target target : targets) add(spec, target);
  }
  build_the_rest();
  // Tuning's winners are found by the keys of those builds.
  for (std::size_t index = 0; index < entries.size(); ++index) {
    const std::optional<Stored>& stored = entries[index];
    if (!stored || !is_tunable(results[index].spec.declaration())) continue;
    engine.winners().records().share(stored->id.recipe);
    for (const Spec& winner : engine.winners().recorded(results[index].spec, stored->id.recipe))
      add(winner, results[index].target);
  }
  build_the_rest();
  if (engine.config().cache_max_size != 0) check_against_cap(engine, entries, results);
  return results;
}

void preload(Engine& engine, std::span<const Spec> specs, int device) {
  const Context context = engine.driver().context(device);
  for_each_index(specs.size(), Width{engine.config().jobs}.value(),
                 [&](std::size_t index) { engine.build(specs[index], {context.gpu->target, true}).value(); });
  for (const Spec& spec : specs) {
    engine.module_in(context, spec);
    engine.winners().load(context, spec);
  }
}

}  // namespace kjit
