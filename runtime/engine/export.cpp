// Choosing a bundle's entries. It is here, above the cache, because a spec's key comes from its sources.

#include <set>

#include "cache/bundle.hpp"
#include "engine/engine.hpp"
#include "engine/winners.hpp"

namespace kjit::cache {
namespace {

/// The keys under which a server that may not compile would find the specs, and their winners of tuning.
std::set<Digest> keys_of(Engine& engine, const ExportOptions& options) {
  std::vector<Destination> destinations;
  destinations.reserve(options.targets.size());
  for (const Target target : options.targets) destinations.push_back({target, false});
  if (destinations.empty()) destinations = engine.local_gpus();
  std::set<Digest> keys;
  for (const Spec& spec : options.specs) {
    for (const Destination destination : destinations) {
      const auto add = [&](const Spec& wanted) {
        return *keys.insert(engine.build(wanted, destination, {Purpose::kLook}).value().entry.description.id.recipe)
                    .first;
      };
      for (const Spec& winner : engine.winners().recorded(spec, add(spec))) add(winner);
    }
  }
  return keys;
}

}  // namespace

Tally export_bundle(const Config& config, const std::filesystem::path& destination, const ExportOptions& options) {
  Config lookup = config;
  lookup.no_compile = true;
  Engine engine(lookup);
  const std::set<Digest> keys = options.specs.empty() ? std::set<Digest>() : keys_of(engine, options);
  return write_bundle(engine.builder().cache().layers(), destination, keys, options);
}

}  // namespace kjit::cache
