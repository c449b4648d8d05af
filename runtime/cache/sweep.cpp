#include "cache/sweep.hpp"

#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <chrono>
#include <map>
#include <utility>

#include "base/format.hpp"
#include "cache/index.hpp"
#include "cache/shelf.hpp"

namespace kjit {
namespace {

/// A temporary lives for one write and one fsync. The rest is for a stalled file server, and for hosts whose clocks
/// disagree.
constexpr std::chrono::hours kAbandonedAfter{1};

/// How far ahead a use may be dated and still be believed, where each host stamps files by its own clock.
constexpr std::chrono::minutes kClockSkew{1};

struct Found {
  Store::File file;
  std::uint64_t bytes = 0;
  std::chrono::nanoseconds modified{};
  std::chrono::nanoseconds changed{};

  /// A copy can carry any modification time, but this file system set the change time when the copy was made.
  std::chrono::nanoseconds last_used() const { return std::min(modified, changed); }
  bool is_abandoned(std::chrono::nanoseconds now) const { return last_used() < now - kAbandonedAfter; }
};

/// Regular files only: kjit makes no links, so one that has an entry's name is somebody else's.
std::vector<Found> scan(const Store& store) {
  std::vector<Found> found;
  for (Store::File& file : store.files()) {
    struct stat status{};
    if (lstat(file.path.c_str(), &status) != 0 || !S_ISREG(status.st_mode)) continue;
    found.push_back({std::move(file), static_cast<std::uint64_t>(status.st_size), modification_time(status),
                     std::chrono::seconds(status.st_ctim.tv_sec) + std::chrono::nanoseconds(status.st_ctim.tv_nsec)});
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
  for (const IndexRecord& record : store.index().all()) subjects[record.id] = record.subject;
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
  std::vector<Found> files = scan(store);
  const std::chrono::nanoseconds now = index.now();
  cache::Tally removed;
  std::vector<Found> entries;
  std::uint64_t total = 0;
  for (Found& found : files) {
    if (!found.file.is_temporary) {
      total += found.bytes;
      entries.push_back(std::move(found));
    } else if (found.is_abandoned(now)) {
      remove(found, removed);
    }
  }

  // A date in the future says nothing of the last use, and must not outrank the uses that are known.
  std::ranges::stable_sort(entries, {}, [&](const Found& entry) {
    return std::pair(entry.modified <= now + kClockSkew, entry.last_used());
  });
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

IndexWriter index_of(const Store& store) { return {store.index_path(), store.lock_path()}; }

/// Upkeep must not leave a lock file and an index in a folder that was never a cache.
bool is_unused(const Store& store) { return access(store.index_path().c_str(), F_OK) != 0 && store.files().empty(); }

}  // namespace

std::string too_big_for_cap(std::uint64_t bytes, std::uint64_t cap) {
  return text(
      "the kernels take {} bytes, but under KJIT_CACHE_MAX_SIZE={} eviction leaves at most {}; raise it to {}K or more",
      bytes, cap, low_water(cap), (bytes + bytes / 9) / 1024 + 1);
}

void admit(const Store& store, const Description& saved, std::uint64_t bytes, std::uint64_t cap) {
  const IndexWriter index = index_of(store);
  if (cap == 0 && !index.is_writable()) return;
  // An empty index may have been lost, rather than be new, so it is rebuilt from the files.
  if (!index.needs_rebuilding()) {
    index.append({saved.id, subject_of(saved), bytes});
    if (cap == 0) return;
    if (const std::optional<std::uint64_t> total = store.index().bytes(); total && *total <= cap) return;
  }
  sweep(store, index, cap, low_water(cap));
}

cache::Tally collect_garbage(const Store& store, std::uint64_t cap) {
  return is_unused(store) ? cache::Tally() : sweep(store, index_of(store), cap, cap);
}

cache::Tally remove_everything(const Store& store) {
  for (const Shelf::Kind& kind : {kSurveyShelf, kSourceShelf}) Shelf(store, kind).trim(0);
  cache::Tally removed;
  if (is_unused(store)) return removed;
  const IndexWriter index = index_of(store);
  const std::chrono::nanoseconds now = index.now();
  for (const Found& found : scan(store)) {
    if (!found.file.is_temporary || found.is_abandoned(now)) remove(found, removed);
  }
  index.erase();
  return removed;
}

}  // namespace kjit
