#pragma once

// v1/kjit-index has one fixed-size record for each entry written. It answers two questions without a scan: has the
// cache passed its cap, and which entries are builds of the same spec.
//
// It is only a hint. No lookup reads it, and a sweep rewrites it from the files, so a lost or mangled record can delay
// an eviction or leave a miss unexplained, and nothing worse.

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "cache/key_lock.hpp"
#include "cache/store.hpp"

namespace kjit {

/// Stored as it is in memory: six little-endian words.
struct IndexRecord {
  EntryId id;
  std::uint64_t subject = 0;
  std::uint64_t bytes = 0;
};

/// Equal for the builds of one spec, whatever their target, sources, options and compiler.
std::uint64_t subject_of(const Description& description);

/// Oldest first, and empty if there is no index to read. Takes no lock.
std::vector<IndexRecord> read_index(const Store& store);

std::string encode_index(std::span<const IndexRecord> records);

/// Holds the index's lock where it can be had. A write that fails leaves the index empty, which calls for a sweep.
class IndexWriter {
 public:
  /// The store's folder must exist.
  explicit IndexWriter(const Store& store);

  bool is_empty() const { return size() == 0; }
  void append(const IndexRecord& record) const;
  void replace(std::span<const IndexRecord> records) const;

 private:
  /// Without a torn last record.
  off_t size() const;
  void write_tail(off_t offset, std::span<const IndexRecord> records) const;

  KeyLock lock_;
  Fd fd_;
};

}  // namespace kjit
