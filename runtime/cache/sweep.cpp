#include "cache/sweep.hpp"

#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <chrono>
#include <map>

#include "base/format.hpp"
#include "cache/index.hpp"

namespace kjit {
namespace {

/// A temporary lives for one write and one fsync. The rest is for a stalled file server, and for hosts whose clocks
/// disagree.
constexpr std::chrono::hours kAbandonedAfter{1};

struct Found {
  Store::File file;
  std::uint64_t bytes = 0;
  std::chrono::nanoseconds last_used{};
};

/// Regular files only: kjit makes no links, so one that has an entry's name is somebody else's.
std::vector<Found> scan(const Store& store) {
  std::vector<Found> found;
  for (Store::File& file : store.files()) {
    struct stat status{};
    if (lstat(file.path.c_str(), &status) != 0 || !S_ISREG(status.st_mode)) continue;
    found.push_back({std::move(file), static_cast<std::uint64_t>(status.st_size), modification_time(status)});
  }
  return found;
}

void remove(const Found& found, cache::Tally& removed) {
  if (unlink(found.file.path.c_str()) == 0) {
    ++removed.files;
    removed.bytes += found.bytes;
  } else if (errno != ENOENT) {
    fail_errno("remove", found.file.path);
  }
}

/// Opens only the entries that the old index lacks, such as those that were copied in.
std::vector<IndexRecord> records_of(const Store& store, std::span<const Found> entries) {
  std::map<EntryId, std::uint64_t> subjects;
  for (const IndexRecord& record : read_index(store)) subjects[record.id] = record.subject;
  std::vector<IndexRecord> records;
  for (const Found& entry : entries) {
    IndexRecord& record = records.emplace_back(IndexRecord{.id = entry.file.id, .bytes = entry.bytes});
    if (const auto known = subjects.find(record.id); known != subjects.end()) {
      record.subject = known->second;
    } else if (const std::optional<Description> description = store.peek(record.id)) {
      record.subject = subject_of(*description);
    }
  }
  return records;
}

cache::Tally sweep(const Store& store, const IndexWriter& index, std::uint64_t cap, std::uint64_t goal) {
  const auto long_ago = std::chrono::system_clock::now().time_since_epoch() - kAbandonedAfter;
  cache::Tally removed;
  std::vector<Found> entries;
  std::uint64_t total = 0;
  for (Found& found : scan(store)) {
    if (!found.file.is_temporary) {
      total += found.bytes;
      entries.push_back(std::move(found));
    } else if (found.last_used < long_ago) {
      remove(found, removed);
    }
  }

  std::ranges::stable_sort(entries, {}, &Found::last_used);
  std::span<const Found> kept = entries;
  if (cap != 0 && total > cap) {
    for (; total > goal; kept = kept.subspan(1)) {
      remove(kept.front(), removed);
      total -= kept.front().bytes;
    }
  }
  index.replace(records_of(store, kept));
  return removed;
}

bool index_fits(const Store& store, std::uint64_t cap) {
  const std::vector<IndexRecord> records = read_index(store);
  for (const IndexRecord& record : records) {
    if (record.bytes > cap) return false;
    cap -= record.bytes;
  }
  return !records.empty();
}

/// Upkeep must not leave a lock file and an index in a folder that was never a cache.
bool is_unused(const Store& store) { return access(store.index_path().c_str(), F_OK) != 0 && store.files().empty(); }

}  // namespace

std::string too_big_for_cap(std::uint64_t bytes, std::uint64_t cap) {
  return text(
      "the kernels take {} bytes, but under KJIT_CACHE_MAX_SIZE={} eviction leaves at most {}; raise it to {}K or more",
      bytes, cap, low_water(cap), (bytes + bytes / 9) / 1024 + 1);
}

void admit(const Store& store, const Description& saved, std::uint64_t bytes, std::uint64_t cap) {
  const IndexWriter index(store);
  // An empty index may have been lost, rather than be new, so it is rebuilt from the files.
  if (!index.is_empty()) {
    index.append({saved.id, subject_of(saved), bytes});
    if (cap == 0 || index_fits(store, cap)) return;
  }
  sweep(store, index, cap, low_water(cap));
}

cache::Tally collect_garbage(const Store& store, std::uint64_t cap) {
  return is_unused(store) ? cache::Tally() : sweep(store, IndexWriter(store), cap, cap);
}

cache::Tally remove_everything(const Store& store) {
  cache::Tally removed;
  if (is_unused(store)) return removed;
  const IndexWriter index(store);
  for (const Found& found : scan(store)) remove(found, removed);
  index.replace({});
  return removed;
}

}  // namespace kjit
