#pragma once

#include <optional>
#include <vector>

#include "cache/record.hpp"
#include "cache/store.hpp"
#include "kjit/cache.hpp"

namespace kjit {

/// The records of one store. The methods throw kIo for a fault.
class RecordFiles {
 public:
  explicit RecordFiles(const Store& store) : store_(&store) {}

  Path path_of(const RecordId& id) const;
  std::vector<RecordId> ids() const;
  std::vector<RecordId> ids(const Digest& key) const;

  /// Empty if absent. Throws if damaged.
  std::optional<Record> load(const RecordId& id) const;
  /// Empty for damage too, so that a whole record may take the slot.
  std::optional<Record> load_if_whole(const RecordId& id) const;
  /// Saves it unless its slot holds a whole record, and gives the one that stands.
  Record settle(const Record& record) const;
  void overwrite(const Record& record) const;
  cache::Tally remove_all() const;

 private:
  Path folder() const;
  Path prepare(const RecordId& id) const;

  const Store* store_;
};

}  // namespace kjit
