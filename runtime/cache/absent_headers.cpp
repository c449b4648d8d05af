#include "cache/absent_headers.hpp"

#include <map>
#include <optional>
#include <set>
#include <utility>

#include "base/format.hpp"

namespace kjit {
namespace {

/// Empty if the build is contradicted.
std::optional<std::vector<std::string>> absent_from(const Description& build, SourceSet& sources) {
  std::map<std::string_view, Digest> unchecked;
  for (const SourceDigest& source : build.sources) {
    if (source.name != kUnitName) unchecked.emplace(source.name, source.digest);
  }
  for (const Source& source : sources.files()) {
    const auto built = unchecked.extract(source.name);
    // kjit's own headers may be standing in for absent ones.
    if (built ? built.mapped() != source.file_digest : !source.is_kernel) return std::nullopt;
  }
  // No include leads to the rest, but one of the absent headers might have.
  std::vector<std::string> absent;
  for (const auto& [name, digest] : unchecked) {
    if (digest == Digest()) continue;
    const std::optional<Digest> found = sources.find_digest(name);
    if (found && *found != digest) return std::nullopt;
    if (!found) absent.emplace_back(name);
  }
  return absent;
}

}  // namespace

std::vector<Description> builds_of_family(std::span<const Store> stores, std::uint64_t family) {
  std::vector<Description> builds;
  std::set<Digest> keys;
  for (const Store& store : stores) {
    try {
      for (const EntryId& id : store.family(family)) {
        std::optional<Description> build = keys.contains(id.recipe) ? std::nullopt : store.peek(id);
        if (!build) continue;
        keys.insert(id.recipe);
        builds.push_back(*std::move(build));
      }
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the look-up by key has reported this store.
    }
  }
  return builds;
}

std::optional<Digest> choose_build(std::span<const Description> builds, SourceSet& sources, bool has_line_table,
                                   std::string& doubt) {
  std::map<Digest, const Description*> by_sources;
  std::string example;
  for (const Description& build : builds) {
    const std::optional<std::vector<std::string>> absent = absent_from(build, sources);
    // With nothing absent and no path in the key, this host's own key was the right one.
    if (!absent || (absent->empty() && !has_line_table)) continue;
    Hasher hasher;
    for (const SourceDigest& source : build.sources) WireWriter{hasher}(source.name, source.digest);
    by_sources.emplace(hasher.digest(), &build);
    if (!absent->empty()) example = absent->front();
  }
  if (by_sources.size() == 1) return by_sources.begin()->second->id.recipe;
  if (!by_sources.empty()) {
    doubt =
        text("{} cached builds agree with this host's sources, and it lacks the headers to tell them apart, such as {}",
             by_sources.size(), example);
  }
  return std::nullopt;
}

}  // namespace kjit
