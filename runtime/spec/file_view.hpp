#pragma once

// Reading a heavy template's headers takes a hundred times as long as asking whether they have changed. So all that is
// learnt of the file system while they are read is noted, as evidence that can be checked later.

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "base/files.hpp"
#include "base/wire.hpp"

namespace kjit {

/// An edit can keep a file's size and put back its modification time, but not its change time.
struct FileStamp {
  std::uint64_t device = 0;
  std::uint64_t inode = 0;
  std::uint64_t size = 0;
  std::int64_t modified = 0;
  std::int64_t changed = 0;

  friend auto operator<=>(const FileStamp&, const FileStamp&) = default;
};

struct SeenFile {
  std::string path;
  FileStamp stamp{};
  /// False if it was so new that a further edit might have got the same times.
  bool is_settled = false;
  Digest digest{};  ///< Zero if all that mattered was that it is there.
};

struct Evidence {
  std::vector<SeenFile> files;
  std::vector<std::string> absent;  ///< Where no file was; or no folder, for a path that ends in a slash.

  /// Empty if reading the same files again might give something else. Otherwise it brings the stamps up to date, and
  /// says how many files it had to read that it won't next time.
  std::optional<std::size_t> check();
};

void fields(auto& visit, MaybeConst<SeenFile> auto& file) {
  auto& stamp = file.stamp;
  visit(file.path, stamp.device, stamp.inode, stamp.size, stamp.modified, stamp.changed, file.is_settled, file.digest);
}
void fields(auto& visit, MaybeConst<Evidence> auto& evidence) { visit(evidence.files, evidence.absent); }

class FileView {
 public:
  /// Each path gets one answer.
  bool is_file(const Path& path);

  /// The same path with no link in it.
  const std::string& resolve(const Path& path);

  /// The bytes and their digest, of a path that `is_file` said yes to.
  std::pair<std::string, Digest> read(const Path& path);

  /// Empty if a file changed while it was being looked at.
  std::optional<Evidence> evidence() const;

 private:
  std::map<std::string, std::optional<SeenFile>> seen_;
  std::map<FileStamp, Digest> digests_;  ///< A file that two paths lead to is read through one.
  std::map<std::string, std::string> resolved_;
  bool is_torn_ = false;
};

}  // namespace kjit
