#pragma once

#include <optional>
#include <vector>

#include "base/insert_only_table.hpp"
#include "base/once.hpp"
#include "cache/record.hpp"
#include "kjit/error.hpp"

namespace kjit {

class Engine;

/// Tuning's records wherever they are kept. Where two places differ, the remote cache's record stands, then the
/// writable cache's, then a layer's. A fault is logged, and is at worst a record that is missed.
class RecordKeeper {
 public:
  explicit RecordKeeper(Engine& engine) : engine_(&engine) {}

  /// The latest round of each contest of this key. What comes from the remote cache is kept on disk.
  std::vector<Record> find(const Digest& key);
  std::optional<Record> find(const Contest& contest);

  /// Offers a record to every cache, and gives the one that stands in its slot.
  Record settle(const Record& record);
  /// The same for all that `find` gives, some of which a server that came later may lack.
  void share(const Digest& key);

 private:
  std::vector<Record> fetch(const Digest& key);
  /// Gives the record that the disk then holds. One that is `binding` takes the place of any other.
  Record keep(const Record& record, bool binding);
  void complain(const Error& error, std::string_view consequence) const;

  Engine* engine_;
  InsertOnlyTable<Once<Record>, 16> unsaved_;  ///< Those that the disk would not take.
};

}  // namespace kjit
