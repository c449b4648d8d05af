#include "spec/file_view.hpp"

#include <fcntl.h>
#include <sys/sysmacros.h>

#include <algorithm>
#include <chrono>
#include <set>
#include <string_view>

#include "base/format.hpp"

namespace kjit {
namespace {

constexpr std::uint64_t kMaxFileBytes = std::uint64_t{64} << 20U;

/// The coarsest file times, FAT's, go in steps of this.
constexpr std::chrono::seconds kSettlingTime{2};

std::int64_t nanoseconds_of(const auto& time) {
  return static_cast<std::int64_t>(static_cast<std::uint64_t>(time.tv_sec) * 1'000'000'000U) + time.tv_nsec;
}

FileStamp stamp_of(const struct stat& status) {
  return {status.st_dev, status.st_ino, static_cast<std::uint64_t>(status.st_size), nanoseconds_of(status.st_mtim),
          nanoseconds_of(status.st_ctim)};
}

/// Ask before reading the file.
bool is_settled(const FileStamp& stamp) {
  const std::chrono::nanoseconds latest(std::max(stamp.modified, stamp.changed));
  return latest < std::chrono::system_clock::now().time_since_epoch() - kSettlingTime;
}

bool is_absent(const std::string& path) {
  struct stat status{};
  return stat(path.c_str(), &status) != 0 || (!path.ends_with('/') && !S_ISREG(status.st_mode));
}

/// With its slash, or empty.
std::string_view folder_of(std::string_view path) { return path.substr(0, path.rfind('/', path.size() - 2) + 1); }

/// Most of a stat's time goes into walking the path, so this keeps the last file's folder open.
class Stamper {
 public:
  std::optional<FileStamp> stamp(const std::string& path) {
    if (const std::string_view folder = folder_of(path); !fd_ || folder != folder_) {
      folder_ = folder;
      fd_ = Fd(open((folder_ + ".").c_str(), O_PATH | O_CLOEXEC));
    }
    struct statx status{};
    // On NFS a plain stat may be a minute out of date, where opening the file would not be.
    if (statx(fd_.get(), &path[folder_.size()], AT_STATX_FORCE_SYNC, STATX_BASIC_STATS, &status) != 0) return {};
    return FileStamp{makedev(status.stx_dev_major, status.stx_dev_minor), status.stx_ino, status.stx_size,
                     nanoseconds_of(status.stx_mtime), nanoseconds_of(status.stx_ctime)};
  }

 private:
  std::string folder_;
  Fd fd_;
};

/// Whether it has the same bytes, in which case it gets its new stamp.
bool read_again(SeenFile& file) try {
  const std::optional<InputFile> input = InputFile::open(file.path);
  const bool was_read = file.digest != Digest();
  if (!input || (was_read && input->size() != file.stamp.size)) return false;
  file.stamp = stamp_of(input->status());
  file.is_settled = is_settled(file.stamp);
  return !was_read || Digest::of(input->read(0, input->size())) == file.digest;
} catch (const Error&) {
  return false;
}

/// For each file, the first one that is the same file by another path.
std::vector<std::size_t> aliases_among(const std::vector<FileStamp>& stamps) {
  std::map<std::pair<std::uint64_t, std::uint64_t>, std::size_t> first;
  std::vector<std::size_t> aliases;
  aliases.reserve(stamps.size());
  for (const FileStamp& stamp : stamps) {
    aliases.push_back(first.try_emplace({stamp.device, stamp.inode}, aliases.size()).first->second);
  }
  return aliases;
}

}  // namespace

std::optional<std::size_t> Evidence::check() {
  if (!std::ranges::all_of(absent, is_absent)) return std::nullopt;
  Stamper stamper;
  std::size_t settled = 0;
  std::vector<FileStamp> before;
  std::vector<FileStamp> after;
  for (SeenFile& file : files) {
    before.push_back(file.stamp);
    if (!file.is_settled || stamper.stamp(file.path) != file.stamp) {
      if (!read_again(file)) return std::nullopt;
      settled += file.is_settled ? 1 : 0;
    }
    after.push_back(file.stamp);
  }
  // To `#pragma once`, a link and a copy are not the same.
  if (before != after && aliases_among(before) != aliases_among(after)) return std::nullopt;
  return settled;
}

bool FileView::is_file(const Path& path) {
  const auto [seen, is_new] = seen_.try_emplace(path.native());
  if (struct stat status{}; is_new && stat(path.c_str(), &status) == 0 && S_ISREG(status.st_mode)) {
    seen->second = SeenFile{.path = path, .stamp = stamp_of(status), .is_settled = is_settled(stamp_of(status))};
  }
  return seen->second.has_value();
}

const std::string& FileView::resolve(const Path& path) {
  std::string& resolved = resolved_[path.native()];
  std::error_code error;
  if (resolved.empty()) resolved = std::filesystem::canonical(path, error);
  if (error) fail(ErrorKind::kIo, "cannot resolve {}: {}", path, error.message());
  return resolved;
}

std::pair<std::string, Digest> FileView::read(const Path& path) {
  const std::optional<InputFile> input = InputFile::open(path);
  if (!input) fail(ErrorKind::kIo, "{} vanished while it was being read", path);
  const FileStamp stamp = stamp_of(input->status());
  const std::optional<SeenFile>& seen = seen_[path.native()];
  is_torn_ = is_torn_ || !seen || seen->stamp != stamp;
  std::string bytes = input->read_all(kMaxFileBytes);
  const Digest digest = digests_[stamp] = Digest::of(bytes);
  return {std::move(bytes), digest};
}

std::optional<Evidence> FileView::evidence() const {
  if (is_torn_) return std::nullopt;
  Evidence evidence;
  std::set<std::string_view> folders_that_exist;
  for (const auto& [path, seen] : seen_) {
    if (seen) {
      SeenFile& file = evidence.files.emplace_back(*seen);
      if (const auto digest = digests_.find(file.stamp); digest != digests_.end()) file.digest = digest->second;
      continue;
    }
    // One missing folder stands for all that was looked for in it, and those paths come in a row.
    if (!evidence.absent.empty() && evidence.absent.back().ends_with('/') && path.starts_with(evidence.absent.back())) {
      continue;
    }
    std::string_view missing = path;
    std::string_view folder = folder_of(missing);
    for (; folder.size() > 1 && !folders_that_exist.contains(folder) && is_absent(std::string(folder));
         folder = folder_of(folder)) {
      missing = folder;
    }
    folders_that_exist.insert(folder);
    evidence.absent.emplace_back(missing);
  }
  std::ranges::stable_sort(evidence.files, {}, [](const SeenFile& file) { return folder_of(file.path); });
  return evidence;
}

}  // namespace kjit
