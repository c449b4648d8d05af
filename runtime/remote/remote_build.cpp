#include "remote/remote_build.hpp"

#include <utility>

#include "compile/cubin.hpp"

namespace kjit {
namespace {

/// The two levels of an entry's key are a name and a part, so a host with no compiler gets every variant at once.
std::string name_of(const Digest& recipe) { return "entry:" + recipe.hex(); }

}  // namespace

RemoteBuild::RemoteBuild(RemoteCache* cache, Target target) : cache_(cache), target_(target) {
  if (cache_ == nullptr) return;
  budget_ = cache_->config().remote_timeout;
  lease_.emplace(*cache_);
}

std::optional<Entry> RemoteBuild::find(const EntryId& id) {
  if (cache_ == nullptr) return std::nullopt;
  std::optional<std::string> bytes = cache_->get(name_of(id.recipe), id.compiler.hex(), budget_);
  return bytes ? verify(id.recipe, id.compiler.hex(), std::move(*bytes)) : std::nullopt;
}

std::optional<Entry> RemoteBuild::find_variant(const Digest& recipe,
                                               const std::function<bool(const Entry&)>& is_loadable) {
  if (cache_ == nullptr) return std::nullopt;
  std::optional<Entry> best;
  std::optional<CompilerVersion> too_new;
  for (auto& [part, bytes] : cache_->get_parts(name_of(recipe), budget_)) {
    std::optional<Entry> entry = verify(recipe, part, std::move(bytes));
    if (!entry) continue;
    if (!is_loadable(*entry)) {
      too_new = entry->description.compiler;
    } else if (!best || best->description.compiler < entry->description.compiler) {
      best = std::move(entry);
    }
  }
  if (!best && too_new) {
    cache_->refuse(name_of(recipe), text("it is from {}, whose cubins this driver can't load", too_new->name()));
  }
  return best;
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

bool RemoteBuild::try_lease(const Digest& recipe) { return !lease_ || lease_->try_take(recipe, budget_); }

void RemoteBuild::wait(std::string_view what) {
  lease_->wait(what);
  budget_ = cache_->config().remote_timeout;  // The other host's entry is worth a whole try.
}

void RemoteBuild::upload(const Entry& entry, bool waits) {
  if (cache_ == nullptr || !cache_->allows(RemoteCache::Access::kWrite)) return;
  const EntryId& id = entry.description.id;
  // A build that has waited its share leaves the upload to the background.
  const bool has_time = waits && budget_.count() > 0;
  cache_->put(name_of(id.recipe), encode_entry(entry), id.compiler.hex(), has_time ? &budget_ : nullptr);
}

void RemoteBuild::replenish(const Entry& entry) {
  if (cache_ != nullptr && cache_->allows(RemoteCache::Access::kWrite) && !find(entry.description.id)) {
    upload(entry, true);
  }
}

}  // namespace kjit
