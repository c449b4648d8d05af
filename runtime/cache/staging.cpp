#include "cache/staging.hpp"

#include <fcntl.h>
#include <sys/file.h>

#include <cerrno>
#include <cstdio>
#include <utility>

#include "base/format.hpp"
#include "cache/bundle_list.hpp"
#include "cache/store.hpp"

namespace kjit {
namespace {

namespace fs = std::filesystem;

/// Every new ext4 volume has it.
constexpr std::string_view kLostAndFound = "lost+found";

void move(const Path& from, const Path& to) {
  if (rename(from.c_str(), to.c_str()) != 0) fail_errno("publish", to);
}

void set_mode(const Path& path, mode_t mode) {
  if (chmod(path.c_str(), mode) != 0) fail_errno("set the mode of", path);
}

void remove_tree(const Path& path) {
  std::error_code ignored;
  fs::remove_all(path, ignored);
}

fs::file_type type_of(const Path& path) {
  std::error_code ignored;
  return fs::symlink_status(path, ignored).type();
}

bool is_there(const Path& path) { return fs::exists(fs::file_status(type_of(path))); }

/// Holds -1 if it is no folder, or if a living export has it. Without locks, it is there for the taking.
Fd claim(const Path& folder) {
  Fd fd(open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC));
  return fd && flock(fd.get(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK ? Fd() : std::move(fd);
}

/// The folders that `temporary_for(path)` named, and that no living export has.
std::vector<Path> abandoned_for(const Path& path) try {
  std::vector<Path> folders;
  const std::string stem = path.filename().string().append(kTemporaryMark);
  for (const std::string& name : list_directory(path.parent_path(), stem)) {
    const Path folder = path.parent_path() / name;
    if (is_temporary_for(path, name) && claim(folder)) folders.push_back(folder);
  }
  return folders;
} catch (const Error&) {
  return {};  // A folder may let us write and not list.
}

void remove_abandoned(const Path& path) {
  for (const Path& folder : abandoned_for(path)) {
    // Where locks don't reach across hosts its export may be alive, and must then fail rather than publish a part.
    const Path doomed = temporary_for(path);
    if (rename(folder.c_str(), doomed.c_str()) == 0) remove_tree(doomed);
  }
}

/// Whether there is a folder to fill from within.
bool make_room(const Path& destination) {
  remove_abandoned(destination);
  if (!is_there(destination)) return false;
  if (type_of(destination) == fs::file_type::directory) {
    const Path list = destination / kBundleListName;
    // An export that was killed between the two moves of its commit has published the entries, and not their list.
    for (const Path& folder : abandoned_for(list)) {
      const bool is_half_published = is_there(destination / kStoreLayout) && !is_there(list);
      if (is_half_published && list_directory(folder) == std::vector<std::string>{kBundleListName}) {
        move(destination / kStoreLayout, folder / kStoreLayout);
      }
    }
    remove_abandoned(list);
    std::vector<std::string> names = list_directory(destination);
    std::erase(names, kLostAndFound);
    if (names.empty()) return true;
    if (is_temporary_for(list, names.front())) fail(ErrorKind::kIo, "another export is writing to {}", destination);
  }
  fail(ErrorKind::kIo, "{} already exists; a bundle goes in a new or empty folder", destination);
}

}  // namespace

Staging::Staging(Path destination)
    : destination_(std::move(destination)),
      is_within_(make_room(destination_)),
      root_(temporary_for(is_within_ ? destination_ / kBundleListName : destination_)) {
  make_directories(root_, 0755);
  claim_ = claim(root_);
}

Staging::~Staging() { remove_tree(root_); }

void Staging::put(const Path& path, std::string_view bytes) const {
  set_mode(root_, 0755);
  // One step at a time, so that a root which has been taken away is not made again.
  Path folder = root_;
  for (const Path& step : path.lexically_relative(root_).parent_path()) {
    folder /= step;
    if (mkdir(folder.c_str(), 0755) != 0 && errno != EEXIST) fail_errno("create", folder);
    set_mode(folder, 0755);
  }
  publish_file(path, bytes);
  set_mode(path, 0644);
}

void Staging::commit() const {
  if (!is_within_) return move(root_, destination_);
  // The list goes last, since no import takes a bundle without it.
  move(root_ / kStoreLayout, destination_ / kStoreLayout);
  try {
    move(root_ / kBundleListName, destination_ / kBundleListName);
  } catch (const Error&) {
    remove_tree(destination_ / kStoreLayout);
    throw;
  }
}

}  // namespace kjit
