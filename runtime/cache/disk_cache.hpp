#pragma once

#include <atomic>
#include <chrono>
#include <memory>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "base/log.hpp"
#include "cache/key_lock.hpp"
#include "cache/store.hpp"

namespace kjit {

/// The writable store and the read-only ones under it, as dispatch sees them: a fault is logged, and is at worst a
/// miss.
class DiskCache {
 public:
  DiskCache(const Config& config, const Log& log);

  /// `fault` is set if a system call failed, so that the entry may be there after all; not for damage or distrust.
  std::optional<Entry> find(const EntryId& id, std::optional<Error>* fault = nullptr) const;

  /// This recipe's entries from any compiler, the newest compiler first.
  std::vector<Entry> find_variants(const Digest& recipe, std::optional<Error>* fault = nullptr) const;

  /// Warns of the first failure only.
  void try_save(const Entry& entry) const;
  /// Throws. Returns the file's size.
  std::uint64_t save(const Entry& entry) const;

  std::uint64_t max_size() const { return max_size_; }
  const std::optional<Store>& writable() const { return writable_; }
  std::span<const Store> read_only() const { return layers().subspan(writable_ ? 1 : 0); }
  /// Both kinds, in the order of a search.
  std::span<const Store> layers() const { return layers_; }

 private:
  /// Calls `visit(store, is_writable)` on each store until it returns true.
  template <class Visit>
  void search(std::optional<Error>* fault, Visit visit) const;
  void complain(std::atomic_flag& already, const Error& error, std::string_view consequence) const;

  const Log* log_;
  std::optional<Store> writable_;
  std::vector<Store> layers_;
  std::uint64_t max_size_;
  mutable std::atomic_flag warned_of_read_;
  mutable std::atomic_flag warned_of_write_;
  mutable std::atomic_flag warned_of_cap_;
};

}  // namespace kjit
