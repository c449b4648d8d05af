#pragma once

#include <sys/stat.h>

#include <chrono>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace kjit {

using Path = std::filesystem::path;

/// Owns a file descriptor.
class Fd {
 public:
  explicit Fd(int fd = -1) : fd_(fd) {}
  Fd(Fd&& other) noexcept : fd_(std::exchange(other.fd_, -1)) {}
  Fd& operator=(Fd&& other) noexcept {
    std::swap(fd_, other.fd_);
    return *this;
  }
  ~Fd();

  int get() const { return fd_; }
  explicit operator bool() const { return fd_ >= 0; }

 private:
  int fd_;
};

/// A regular file, open for reading.
class InputFile {
 public:
  /// Empty if nothing is there, or if it is a folder, pipe or device, which could block a reader for ever.
  static std::optional<InputFile> open(const Path& path);
  /// The same for `root / relative`, where a link at any step of `relative` counts as nothing being there.
  static std::optional<InputFile> open_beneath(const Path& root, const Path& relative);

  const struct stat& status() const { return status_; }
  std::uint64_t size() const { return static_cast<std::uint64_t>(status_.st_size); }

  /// Up to `size` bytes; fewer only at the end of the file.
  std::string read(std::uint64_t offset, std::uint64_t size) const;
  /// Throws kInvalidArgument for a file past the limit.
  std::string read_all(std::uint64_t limit) const;

  /// Sets the modification time to now, where that is allowed.
  void touch() const;

 private:
  static std::optional<InputFile> adopt(const Path& path, Fd fd);

  InputFile(Path path, Fd fd, const struct stat& status)
      : path_(std::move(path)), fd_(std::move(fd)), status_(status) {}

  Path path_;
  Fd fd_;
  struct stat status_;
};

/// What `publish_file` puts between the file's name and a random number to name its temporary.
inline constexpr std::string_view kTemporaryMark = ".tmp-";

/// A fresh name beside this one.
Path temporary_for(const Path& path);
/// Whether `temporary_for(path)` could have given a file of this name.
bool is_temporary_for(const Path& path, std::string_view name);

/// For reading and writing, made if need be, and never through a link. Holds -1 on failure.
Fd open_shared_file(const Path& path);

/// Since 1970.
inline std::chrono::nanoseconds modification_time(const struct stat& status) {
  return std::chrono::seconds(status.st_mtim.tv_sec) + std::chrono::nanoseconds(status.st_mtim.tv_nsec);
}

/// Writes a temporary, syncs it and renames it into place: readers see the old file or the whole new one. A failure
/// leaves nothing behind.
void publish_file(const Path& path, std::string_view bytes);

/// Like mkdir -p. The mode applies to every folder made.
void make_directories(const Path& path, mode_t mode);

/// The names that start with the prefix, sorted. Empty if the folder does not exist.
std::vector<std::string> list_directory(const Path& path, std::string_view prefix = "");

/// Pins a relative path to the present working directory. An empty path stays empty.
Path absolute_path(const Path& path);

/// The folder of the library or program that holds this code.
Path own_directory();

}  // namespace kjit
