#include "cache/nearest.hpp"

#include <algorithm>
#include <map>
#include <ranges>
#include <utility>

#include "base/format.hpp"
#include "cache/index.hpp"

namespace kjit {
namespace {

using Phrases = std::vector<std::string>;

/// From each store, the newest first. It is more than the archs of a fleet times the releases that a cache outlives.
constexpr std::size_t kMaxCandidates = 64;

void compare_lists(const char* noun, const Phrases& old, const Phrases& now, Phrases& phrases) {
  const std::size_t before = phrases.size();
  const auto note_extras = [&](const Phrases& list, const Phrases& other, const char* verb) {
    for (const std::string& item : list) {
      if (std::ranges::find(other, item) == other.end()) phrases.push_back(text("{} {} {}", noun, item, verb));
    }
  };
  note_extras(old, now, "removed");
  note_extras(now, old, "added");
  if (phrases.size() == before && old != now) phrases.push_back(text("{}s reordered or repeated", noun));
}

void compare_sources(const Description& old, const Description& now, Phrases& phrases) {
  std::map<std::string_view, Digest> unmatched;
  for (const SourceDigest& source : old.sources) unmatched.emplace(source.name, source.digest);
  for (const SourceDigest& source : now.sources) {
    const auto match = unmatched.extract(source.name);
    if (!match || match.mapped() != source.digest) {
      phrases.push_back(text("source {} {}", source.name, match ? "changed" : "added"));
    }
  }
  for (const std::string_view name : unmatched | std::views::keys) phrases.push_back(text("source {} removed", name));
}

Phrases differences(const Description& old, const Description& now) {
  Phrases phrases;
  if (old.target != now.target) phrases.push_back(text("target was {}, is {}", old.target, now.target));
  if (now.id.compiler != Digest() && old.id.compiler != now.id.compiler) {
    phrases.push_back(old.compiler == now.compiler
                          ? text("compiler was another build of {}", now.compiler.name())
                          : text("compiler was {}, is {}", old.compiler.name(), now.compiler.name()));
  }
  compare_lists("option", old.options, now.options, phrases);
  compare_lists("entry point", old.entries, now.entries, phrases);
  compare_sources(old, now, phrases);
  if (phrases.empty() && old.id.recipe != now.id.recipe)
    phrases.emplace_back("a source's path, or kjit's key format, changed");
  return phrases;
}

}  // namespace

std::vector<std::string> differences_from_nearest(std::span<const Store> stores, const Description& wanted) {
  Phrases nearest;
  std::pair<bool, std::size_t> least_distance;
  for (const Store& store : stores) {
    for (const EntryId& id : store.index().builds_of(subject_of(wanted), kMaxCandidates)) {
      const std::optional<Description> cached = store.peek(id);
      if (!cached) continue;
      Phrases phrases = differences(*cached, wanted);
      // A prewarm for two archs has just built the other one, which says nothing of why this one is out of date.
      const std::pair distance(cached->target != wanted.target, phrases.size());
      if (phrases.empty() || (!nearest.empty() && distance >= least_distance)) continue;
      nearest = std::move(phrases);
      least_distance = distance;
    }
  }
  return nearest;
}

std::string summarize(const std::vector<std::string>& differences) {
  constexpr std::size_t kShown = 5;
  const std::size_t shown = std::min(differences.size(), kShown);
  std::string summary = "since the nearest entry: ";
  for (std::size_t index = 0; index < shown; ++index) summary += (index > 0 ? "; " : "") + differences[index];
  return shown < differences.size() ? text("{}; and {} more", summary, differences.size() - shown) : summary;
}

}  // namespace kjit
