#pragma once

// v1/kjit-index has one fixed-size record for each entry written. It answers two questions without a scan: has the
// cache passed its cap, and which entries are builds of the same spec. Format 2, in little-endian words:
//
//   a header      "kjitindx", the format, the number of sorted records, the sum of their sizes, 0, 0
//   the sorted    records by subject, and oldest first within one
//   the tail      records as they were appended, until there are enough to sort in
//
// Format 1 is a tail alone. Its readers take the header for a record of no size and no subject, so both can share one
// file; so is a header of any other format taken here.
//
// It is only a hint. No lookup reads it, and a sweep rewrites it from the files, so a lost or mangled record can delay
// an eviction or leave a miss unexplained, and nothing worse.

#include <chrono>
#include <cstdint>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "cache/entry.hpp"
#include "cache/key_lock.hpp"

namespace kjit {

/// Stored as it is in memory: six little-endian words.
struct IndexRecord {
  EntryId id;
  std::uint64_t subject = 0;
  std::uint64_t bytes = 0;
};

/// Equal for the builds of one spec, whatever their target, sources, options and compiler.
std::uint64_t subject_of(const Description& description);

/// The records must come oldest first.
std::string encode_index(std::vector<IndexRecord> records);

/// Takes no lock on the file, and never throws for a fault: an index that can't be read is empty.
class IndexReader {
 public:
  explicit IndexReader(Path path) : path_(std::move(path)) {}

  /// Oldest first within each subject.
  std::vector<IndexRecord> all() const;
  /// Newest first.
  std::vector<EntryId> builds_of(std::uint64_t subject, std::size_t most) const;
  /// The sum of the records' sizes, or nothing if there is no index.
  std::optional<std::uint64_t> bytes() const;

 private:
  /// Kept between calls, since a format 1 index in a read-only layer is all tail for good.
  struct Tail {
    struct stat read_at{};
    std::vector<std::uint64_t> subjects;
  };

  Path path_;
  mutable std::mutex mutex_;
  mutable Tail tail_;
};

/// Holds the index's lock where it can be had. A write that fails leaves the index empty, which calls for a sweep.
class IndexWriter {
 public:
  /// Their folder must exist.
  IndexWriter(Path path, const Path& lock_path);

  bool is_writable() const { return static_cast<bool>(fd_); }
  /// It is empty, or too large to be an index.
  bool needs_rebuilding() const;

  void append(const IndexRecord& record) const;
  /// The records must come oldest first.
  void replace(std::vector<IndexRecord> records) const;
  void erase() const { write_tail(0, {}); }

  /// The time by the clock that stamps the cache's files, which on a file server is not this host's.
  std::chrono::nanoseconds now() const;

 private:
  /// Without a torn last record.
  std::uint64_t size() const;
  void write_tail(std::uint64_t offset, std::string_view bytes) const;

  Path path_;
  KeyLock lock_;
  Fd fd_;
};

}  // namespace kjit
