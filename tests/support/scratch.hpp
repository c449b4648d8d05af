#pragma once

// Files and variables that last for one test.

#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace kjit::testing {

using Path = std::filesystem::path;

/// Variables by name. An empty optional stands for unset.
using Environment = std::map<std::string, std::optional<std::string>>;

/// A new folder, removed at the end with all that it holds.
class TempDir {
 public:
  TempDir();
  TempDir(const TempDir&) = delete;
  TempDir& operator=(const TempDir&) = delete;
  ~TempDir();

  const Path& path() const { return path_; }
  Path operator/(const Path& name) const { return path_ / name; }

 private:
  Path path_;
};

/// Changes this process's variables for a scope.
class ScopedEnvironment {
 public:
  explicit ScopedEnvironment(const Environment& changes);
  ScopedEnvironment(const ScopedEnvironment&) = delete;
  ScopedEnvironment& operator=(const ScopedEnvironment&) = delete;
  ~ScopedEnvironment();

 private:
  Environment before_;
};

/// Makes the folders that it needs, and returns the path.
Path write_file(const Path& path, std::string_view bytes);
/// Empty if there is no such file.
std::string read_file(const Path& path);
/// The regular files at any depth, sorted. Empty if there is no such folder.
std::vector<Path> files_under(const Path& folder);

/// The folder with bin/ and lib/, found from the running program so that a build can be moved.
Path build_directory();

}  // namespace kjit::testing
