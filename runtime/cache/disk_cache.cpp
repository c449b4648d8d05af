#include "cache/disk_cache.hpp"

#include <algorithm>
#include <utility>

#include "base/system_fault.hpp"
#include "cache/sweep.hpp"

namespace kjit {

DiskCache::DiskCache(const Config& config, const Log& log)
    : log_(&log), writable_(Store::writable(config)), max_size_(config.cache_max_size) {
  if (writable_) layers_.push_back(*writable_);
  for (const Path& dir : config.cache_read_dirs) layers_.emplace_back(absolute_path(dir));
}

void DiskCache::complain(std::atomic_flag& already, const Error& error, std::string_view consequence) const {
  (*log_)(already.test_and_set() ? LogLevel::kInfo : LogLevel::kWarn, "{}; {}", error.what(), consequence);
}

template <class Visit>
void DiskCache::search(std::optional<Error>* fault, Visit visit) const {
  const auto try_store = [&](const Store& store, bool is_writable) {
    try {
      return visit(store, is_writable);
    } catch (const Error& error) {
      if (fault != nullptr && dynamic_cast<const SystemFault*>(&error) != nullptr) *fault = error;
      complain(warned_of_read_, error, "counting it as a cache miss");
      return false;
    }
  };
  if (writable_ && try_store(*writable_, true)) return;
  for (const Store& store : read_only()) {
    if (try_store(store, false)) return;
  }
}

std::optional<Entry> DiskCache::find(const EntryId& id, std::optional<Error>* fault) const {
  std::optional<Entry> entry;
  search(fault, [&](const Store& store, bool is_writable) {
    entry = store.load(id, is_writable);
    return entry.has_value();
  });
  return entry;
}

std::vector<Entry> DiskCache::find_variants(const Digest& recipe, std::optional<Error>* fault) const {
  std::vector<EntryId> ids;
  search(fault, [&](const Store& store, bool) {
    for (const EntryId& id : store.variants(recipe)) {
      if (std::ranges::find(ids, id) == ids.end()) ids.push_back(id);
    }
    return false;
  });
  std::vector<Entry> entries;
  for (const EntryId& id : ids) {
    if (std::optional<Entry> entry = find(id, fault)) entries.push_back(std::move(*entry));
  }
  std::ranges::stable_sort(entries, std::greater(), [](const Entry& entry) { return entry.description.compiler; });
  return entries;
}

std::uint64_t DiskCache::save(const Entry& entry) const {
  if (!writable_) fail(ErrorKind::kIo, "there is no cache directory: set KJIT_CACHE_DIR or HOME");
  const std::uint64_t bytes = writable_->save(entry);
  try {
    admit(*writable_, entry.description, bytes, max_size_);
  } catch (const Error& error) {
    complain(warned_of_cap_, error, "the cache may outgrow KJIT_CACHE_MAX_SIZE");
  }
  return bytes;
}

void DiskCache::try_save(const Entry& entry) const {
  try {
    save(entry);
  } catch (const Error& error) {
    complain(warned_of_write_, error, "kernels are kept in memory only");
  }
}

}  // namespace kjit
