#include "base/files.hpp"

#include <dirent.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <link.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <memory>
#include <random>

#include "base/format.hpp"

namespace kjit {
namespace {

constexpr int kReadFlags = O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY;

bool is_absent(int error) { return error == ENOENT || error == ENOTDIR; }

void write_all(const Fd& fd, std::string_view bytes, const Path& path) {
  while (!bytes.empty()) {
    const ssize_t written = write(fd.get(), bytes.data(), bytes.size());
    if (written < 0 && errno != EINTR) fail_errno("write", path);
    if (written > 0) bytes.remove_prefix(static_cast<std::size_t>(written));
  }
}

Path find_own_directory() {
  Dl_info info{};
  link_map* image = nullptr;
  dladdr1(reinterpret_cast<void*>(&find_own_directory), &info, reinterpret_cast<void**>(&image), RTLD_DL_LINKMAP);
  // The loader leaves the main program's name empty.
  const bool is_library = image != nullptr && image->l_name[0] != '\0';
  std::error_code ignored;
  return std::filesystem::canonical(is_library ? image->l_name : "/proc/self/exe", ignored).parent_path();
}

}  // namespace

Fd::~Fd() {
  if (fd_ >= 0) close(fd_);
}

std::optional<InputFile> InputFile::open(const Path& path) { return adopt(path, Fd(::open(path.c_str(), kReadFlags))); }

std::optional<InputFile> InputFile::open_beneath(const Path& root, const Path& relative) {
  const Path path = root / relative;
  Fd fd(::open(root.c_str(), kReadFlags));
  for (const Path& step : relative) {
    if (!fd) break;
    Fd next(openat(fd.get(), step.c_str(), kReadFlags | O_NOFOLLOW));
    if (!next) return errno == ELOOP ? std::nullopt : adopt(path, Fd());
    fd = std::move(next);
  }
  return adopt(path, std::move(fd));
}

std::optional<InputFile> InputFile::adopt(const Path& path, Fd fd) {
  if (!fd && is_absent(errno)) return std::nullopt;
  struct stat status{};
  if (!fd || fstat(fd.get(), &status) != 0) fail_errno("open", path);
  if (!S_ISREG(status.st_mode)) return std::nullopt;
  return InputFile(path, std::move(fd), status);
}

std::string InputFile::read(std::uint64_t offset, std::uint64_t size) const {
  std::string bytes(std::min(size, this->size() - std::min(offset, this->size())), '\0');
  std::size_t filled = 0;
  while (filled < bytes.size()) {
    const ssize_t got = pread(fd_.get(), &bytes[filled], bytes.size() - filled, static_cast<off_t>(offset + filled));
    if (got == 0) break;
    if (got < 0 && errno != EINTR) fail_errno("read", path_);
    if (got > 0) filled += static_cast<std::size_t>(got);
  }
  bytes.resize(filled);
  return bytes;
}

std::string InputFile::read_all(std::uint64_t limit) const {
  if (size() > limit) fail(ErrorKind::kInvalidArgument, "{} has {} bytes, past the limit of {}", path_, size(), limit);
  return read(0, size());
}

void InputFile::touch() const { futimens(fd_.get(), nullptr); }

Path temporary_for(const Path& path) {
  // Process ids repeat across containers that share a volume, so the name is random.
  std::random_device random;
  return text("{}{}{:08x}{:08x}", path.native(), kTemporaryMark, random(), random());
}

bool is_temporary_for(const Path& path, std::string_view name) {
  constexpr std::size_t kDigits = 16;
  const std::string stem = path.filename().string().append(kTemporaryMark);
  return name.starts_with(stem) && name.size() == stem.size() + kDigits &&
         name.find_first_not_of("0123456789abcdef", stem.size()) == std::string_view::npos;
}

Fd open_shared_file(const Path& path) {
  return Fd(open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK, 0664));
}

void publish_file(const Path& path, std::string_view bytes) {
  const Path temporary = temporary_for(path);
  const Fd fd(open(temporary.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0664));
  if (!fd) fail_errno("create", path);
  try {
    write_all(fd, bytes, path);
    if (fsync(fd.get()) != 0) fail_errno("sync", path);
    if (rename(temporary.c_str(), path.c_str()) != 0) fail_errno("publish", path);
  } catch (...) {
    unlink(temporary.c_str());
    throw;
  }
}

void make_directories(const Path& path, mode_t mode) {
  const auto make = [&] { return mkdir(path.c_str(), mode) == 0 || errno == EEXIST; };
  if (make()) return;
  if (errno == ENOENT && path.has_parent_path() && path.parent_path() != path) {
    make_directories(path.parent_path(), mode);
    if (make()) return;
  }
  fail_errno("create", path);
}

std::vector<std::string> list_directory(const Path& path, std::string_view prefix) {
  const std::unique_ptr<DIR, int (*)(DIR*)> directory(opendir(path.c_str()), closedir);
  if (!directory && is_absent(errno)) return {};
  if (!directory) fail_errno("list", path);
  std::vector<std::string> names;
  for (;;) {
    errno = 0;
    const dirent* entry = readdir(directory.get());
    if (entry == nullptr && errno != 0 && !is_absent(errno)) fail_errno("list", path);
    if (entry == nullptr) break;
    const std::string_view name = entry->d_name;
    if (name.starts_with(prefix) && name != "." && name != "..") names.emplace_back(name);
  }
  std::ranges::sort(names);
  return names;
}

Path absolute_path(const Path& path) {
  std::error_code error;
  Path absolute = std::filesystem::absolute(path, error);
  return error ? path : absolute;
}

Path own_directory() {
  static const Path* const kDirectory = new Path(find_own_directory());  // Never freed: threads may ask during exit.
  return *kDirectory;
}

/// The loader's name for this library may be relative, so it is resolved at load, before the host can chdir.
[[gnu::constructor]] static void pin_own_directory() { own_directory(); }

}  // namespace kjit
