#pragma once

// A folder of a store for files that are not entries. Any of them can be made again, so a shelf just holds a bounded
// number, and drops the least recently used. Each name starts with a digest's 32 digits.

#include <unistd.h>

#include <algorithm>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "cache/store.hpp"

namespace kjit {

/// The methods throw kIo for a fault.
class Shelf {
 public:
  struct Kind {
    std::string_view folder;
    std::size_t most_files = 0;
  };

  Shelf(const Store& store, const Kind& kind)
      : store_(&store), folder_(store.root() / kStoreLayout / kind.folder), most_files_(kind.most_files) {}

  const Path& folder() const { return folder_; }

  std::optional<std::string> read(std::string_view name, bool mark_used) const {
    const Path path = folder_ / name;
    const std::optional<InputFile> file = InputFile::open(path);
    if (!file || file->size() > kMaxFileBytes) return std::nullopt;
    store_->check_trust(path, *file);
    if (mark_used) file->touch();
    return file->read(0, file->size());
  }

  void write(std::string_view name, std::string_view bytes) const {
    store_->prepare(folder_);
    publish_file(folder_ / name, bytes);
    trim(most_files_);
  }

  /// The temporary of a killed writer counts as a file, and so goes in its turn.
  void trim(std::size_t most_files) const {
    const std::vector<std::string> names = list_directory(folder_);
    if (std::error_code error; names.size() <= most_files || std::filesystem::is_symlink(folder_, error)) return;
    std::vector<std::pair<std::chrono::nanoseconds, std::string>> files;
    for (const std::string& name : names) {
      struct stat status{};
      if (std::min(name.find_first_not_of("0123456789abcdef"), name.size()) != kNameDigits) continue;
      if (lstat((folder_ / name).c_str(), &status) != 0 || !S_ISREG(status.st_mode)) continue;
      files.emplace_back(modification_time(status), name);
    }
    std::ranges::sort(files, std::greater());
    for (; files.size() > most_files; files.pop_back()) unlink((folder_ / files.back().second).c_str());
  }

 private:
  static constexpr std::size_t kNameDigits = 32;
  static constexpr std::uint64_t kMaxFileBytes = std::uint64_t{64} << 20U;

  const Store* store_;
  Path folder_;
  std::size_t most_files_;
};

/// What was learnt of heavy templates' headers.
inline constexpr Shelf::Kind kSurveyShelf{"surveys", 256};
/// The sources that have no file of their own, for line tables to name.
inline constexpr Shelf::Kind kSourceShelf{"sources", 1024};

}  // namespace kjit
