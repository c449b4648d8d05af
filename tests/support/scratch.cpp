#include "support/scratch.hpp"

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <fstream>
#include <sstream>
#include <system_error>

namespace kjit::testing {
namespace fs = std::filesystem;
namespace {

void set_variables(const Environment& variables) {
  for (const auto& [name, value] : variables) {
    if (value) {
      setenv(name.c_str(), value->c_str(), 1);
    } else {
      unsetenv(name.c_str());
    }
  }
}

}  // namespace

TempDir::TempDir() {
  std::string pattern = fs::temp_directory_path() / "kjit-test-XXXXXX";
  if (mkdtemp(pattern.data()) == nullptr) throw std::system_error(errno, std::generic_category(), pattern);
  path_ = fs::canonical(pattern);
}

TempDir::~TempDir() {
  // A test may have made folders read-only.
  std::error_code error;
  for (fs::recursive_directory_iterator it(path_, error); it != fs::end(it); it.increment(error)) {
    if (fs::is_directory(it->symlink_status(error))) {
      fs::permissions(*it, fs::perms::owner_all, fs::perm_options::add, error);
    }
  }
  fs::remove_all(path_, error);
}

ScopedEnvironment::ScopedEnvironment(const Environment& changes) {
  for (const auto& change : changes) {
    const char* value = std::getenv(change.first.c_str());
    before_[change.first] = value != nullptr ? std::optional<std::string>(value) : std::nullopt;
  }
  set_variables(changes);
}

ScopedEnvironment::~ScopedEnvironment() { set_variables(before_); }

Path write_file(const Path& path, std::string_view bytes) {
  fs::create_directories(path.parent_path());
  std::ofstream file;
  file.exceptions(std::ios::failbit | std::ios::badbit);
  file.open(path, std::ios::binary);
  file << bytes << std::flush;
  return path;
}

std::string read_file(const Path& path) {
  std::ostringstream bytes;
  bytes << std::ifstream(path, std::ios::binary).rdbuf();
  return bytes.str();
}

std::vector<Path> files_under(const Path& folder) {
  std::vector<Path> files;
  if (!fs::is_directory(folder)) return files;
  for (const fs::directory_entry& entry : fs::recursive_directory_iterator(folder)) {
    if (entry.is_regular_file()) files.push_back(entry.path());
  }
  std::ranges::sort(files);
  return files;
}

Path build_directory() { return fs::canonical("/proc/self/exe").parent_path().parent_path(); }

}  // namespace kjit::testing
