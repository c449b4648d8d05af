#pragma once

// One cache directory:
//
//   v1/<first two digits of the key>/<key>-<compiler>.kjit
//   v1/lock
//   v1/kjit-index
//   v1/surveys/, v1/sources/    see shelf.hpp
//
// Folders and the lock file are never removed, so no cleaner can pull them from under a writer.

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/files.hpp"
#include "cache/entry.hpp"
#include "kjit/config.hpp"

namespace kjit {

class IndexReader;

inline constexpr std::string_view kStoreLayout = "v1";

/// The methods throw kIo for a fault. Deciding that a fault is no worse than a miss is the caller's job.
class Store {
 public:
  /// A private store belongs to its user alone.
  explicit Store(Path root, bool is_private = false);

  /// The config's writable cache, or nothing where it names none and there is no home.
  static std::optional<Store> writable(const Config& config);

  const Path& root() const { return root_; }
  Path path_of(const EntryId& id) const;
  Path lock_path() const;
  Path index_path() const;
  const IndexReader& index() const { return *index_; }

  /// Throws if the directory exists and others could plant code in it.
  void check_trust() const;
  /// The same for one of its files, and the folders above that.
  void check_trust(const Path& path, const InputFile& file) const;
  /// Makes the folders that this entry and the lock need.
  void prepare(const EntryId& id) const { prepare(path_of(id).parent_path()); }
  /// The same for any folder of the store.
  void prepare(const Path& folder) const;

  /// Empty if absent. Throws if damaged. With `mark_used`, the file's modification time records the use.
  std::optional<Entry> load(const EntryId& id, bool mark_used = false) const;
  /// Only the description, and empty for any fault.
  std::optional<Description> peek(const EntryId& id) const;
  /// Returns the file's size.
  std::uint64_t save(const Entry& entry) const;

  /// The entries of this recipe, from any compiler.
  std::vector<EntryId> variants(const Digest& recipe) const;

  /// The entries whose keys start with this half.
  std::vector<EntryId> family(std::uint64_t high) const;

  /// A file that kjit wrote, going by its name and place.
  struct File {
    Path path;
    EntryId id;
    bool is_temporary = false;
  };
  std::vector<File> files() const;

 private:
  void check_trust(const Path& path, const struct stat& status) const;
  void check_trust(const Path& folder) const;
  std::vector<EntryId> entries_from(std::string_view prefix) const;
  static std::vector<File> files_in(const Path& shard, std::string_view prefix);

  Path root_;
  bool is_private_;
  std::shared_ptr<const IndexReader> index_;
};

}  // namespace kjit
