#include "remote/remote_build.hpp"

#include <algorithm>
#include <map>
#include <utility>

#include "base/wire.hpp"
#include "compile/cubin.hpp"

namespace kjit {
namespace {

/// The two levels of an entry's key are a name and a part, so a host with no compiler gets every variant at once.
std::string name_of(const Digest& recipe) { return "entry:" + recipe.hex(); }

/// Every host has the template's own file, so the builds of its earlier versions need not be fetched to be ruled out.
std::string name_of_family(std::uint64_t family, const Digest& file) {
  return "family:" + wire_digest(family, file).hex();
}

std::string name_of_survey(const Digest& name) { return "survey:" + name.hex(); }

}  // namespace

RemoteBuild::RemoteBuild(RemoteCache* cache, const Spec& spec, Target target, const LineTables& lines)
    : cache_(cache), target_(target) {
  if (cache_ == nullptr) return;
  family_ = family_of(spec, target, lines);
  budget_ = cache_->config().remote_timeout;
  lease_.emplace(*cache_);
}

std::optional<Entry> RemoteBuild::find(const EntryId& id) {
  if (cache_ == nullptr) return std::nullopt;
  std::optional<std::string> bytes = cache_->get(name_of(id.recipe), id.compiler.hex(), budget_);
  return bytes ? verify(id.recipe, id.compiler.hex(), std::move(*bytes)) : std::nullopt;
}

std::optional<Entry> RemoteBuild::find_variant(const Digest& recipe, const Filter& is_loadable) {
  return cache_ != nullptr ? newest(fetch_variants(recipe), is_loadable) : std::nullopt;
}

std::optional<Entry> RemoteBuild::find_in_family(const Digest& file, const Chooser& choose, const Filter& is_loadable) {
  if (cache_ == nullptr) return std::nullopt;
  std::map<Digest, std::vector<Entry>> variants;
  std::vector<Description> builds;
  for (const auto& [part, bytes] : cache_->get_parts(name_of_family(family_, file), budget_)) {
    if (bytes.size() != sizeof(Digest)) continue;
    Digest recipe;
    from_wire(bytes, recipe);
    if (recipe.high != family_) continue;
    const std::vector<Entry>& found = variants[recipe] = fetch_variants(recipe);
    if (!found.empty()) builds.push_back(found.front().description);
  }
  // A build that went unfetched might have been the right one.
  if (budget_.count() <= 0 || !cache_->allows(RemoteCache::Access::kRead)) return std::nullopt;
  const std::optional<Digest> chosen = choose(builds);
  return chosen ? newest(std::move(variants[*chosen]), is_loadable) : std::nullopt;
}

std::vector<Entry> RemoteBuild::fetch_variants(const Digest& recipe) {
  std::vector<Entry> variants;
  for (auto& [part, bytes] : cache_->get_parts(name_of(recipe), budget_)) {
    if (std::optional<Entry> entry = verify(recipe, part, std::move(bytes))) variants.push_back(std::move(*entry));
  }
  return variants;
}

std::optional<Entry> RemoteBuild::newest(std::vector<Entry> variants, const Filter& is_loadable) {
  if (variants.empty()) return std::nullopt;
  std::ranges::sort(variants, std::greater(), [](const Entry& entry) { return entry.description.compiler; });
  if (const auto best = std::ranges::find_if(variants, is_loadable); best != variants.end()) return std::move(*best);
  const Description& oldest = variants.back().description;
  cache_->refuse(name_of(oldest.id.recipe),
                 text("it is from {}, whose cubins this driver can't load", oldest.compiler.name()));
  return std::nullopt;
}

std::optional<Entry> RemoteBuild::verify(const Digest& recipe, std::string_view part, std::string bytes) {
  try {
    Entry entry = decode_entry(std::move(bytes));
    const EntryId& id = entry.description.id;
    if (id.recipe != recipe || id.compiler.hex() != part) fail(ErrorKind::kIo, "it holds another key's entry");
    check_loadable(entry.binary, entry.description.entries, target_);
    return entry;
  } catch (const Error& error) {
    cache_->refuse(name_of(recipe), error.what());
    return std::nullopt;
  }
}

bool RemoteBuild::try_lease(const EntryId& id) {
  return !lease_ || lease_->try_take(text("lease:{}-{}", id.recipe.hex(), id.compiler.hex()), budget_);
}

void RemoteBuild::wait(std::string_view what) {
  lease_->wait(what);
  budget_ = cache_->config().remote_timeout;  // The other host's entry is worth a whole try.
}

std::optional<std::string> RemoteBuild::find_survey(const Digest& name) {
  return cache_ != nullptr ? cache_->get(name_of_survey(name), "", budget_) : std::nullopt;
}

void RemoteBuild::upload_survey(const Digest& name, std::string_view bytes) {
  if (may_write()) cache_->put_hint(name_of_survey(name), bytes, "");
}

void RemoteBuild::upload(const Entry& entry, bool waits) {
  if (!may_write()) return;
  const EntryId& id = entry.description.id;
  list_in_family(entry.description);  // First, so that the wait covers it.
  // A build that has waited its share leaves the upload to the background.
  const bool has_time = waits && budget_.count() > 0;
  cache_->put(name_of(id.recipe), encode_entry(entry), id.compiler.hex(), has_time ? &budget_ : nullptr);
}

void RemoteBuild::replenish(const Entry& entry) {
  if (!may_write()) return;
  // The server evicts an entry and its listing apart.
  find(entry.description.id) ? list_in_family(entry.description) : upload(entry, true);
}

/// Only a build with headers on disk, or a line table, has a key that starts with its family.
void RemoteBuild::list_in_family(const Description& build) {
  const Digest& recipe = build.id.recipe;
  if (recipe.high != family_) return;
  cache_->put_hint(name_of_family(family_, build.sources.at(kTemplateSource).digest), to_wire(recipe), recipe.hex());
}

}  // namespace kjit
