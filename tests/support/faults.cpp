// Makes the runtime's system calls misbehave. The linker sends its calls here (--wrap), which unlike LD_PRELOAD also
// works under the sanitizers.
//
//   KJIT_TEST_FAULT=fsync:28   every fsync fails with errno 28; likewise write, rename, and fcntl for locks
//   KJIT_TEST_FAULT=fcntl:0    locks are granted without being taken, as on a file system whose locks are node-local
//   KJIT_TEST_FAULT=rename:0   a rename succeeds, but its file is nowhere to be seen
//   KJIT_TEST_FAULT=geteuid:7  the process seems to be user 7

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <cstdarg>
#include <cstdlib>
#include <optional>
#include <string>

namespace {

/// What the call should return instead of running, with errno set.
std::optional<int> fault(const std::string& call) {
  const char* setting = std::getenv("KJIT_TEST_FAULT");
  if (setting == nullptr || !std::string(setting).starts_with(call + ":")) return std::nullopt;
  errno = std::stoi(setting + call.size() + 1);
  return errno != 0 ? -1 : 0;
}

}  // namespace

// NOLINTBEGIN(*-reserved-identifier, cert-dcl*, readability-identifier-naming): the linker chooses these names.
extern "C" {

ssize_t __real_write(int fd, const void* bytes, size_t size);
int __real_fsync(int fd);
int __real_rename(const char* from, const char* to);
int __real_fcntl(int fd, int command, ...);
uid_t __real_geteuid();

[[gnu::visibility("default")]] uid_t __wrap_geteuid() {
  return fault("geteuid") ? static_cast<uid_t>(errno) : __real_geteuid();
}

[[gnu::visibility("default")]] ssize_t __wrap_write(int fd, const void* bytes, size_t size) {
  if (!fault("write")) return __real_write(fd, bytes, size);
  // A disk that fills up takes part of the first write.
  return lseek(fd, 0, SEEK_CUR) == 0 ? __real_write(fd, bytes, size / 2) : *fault("write");
}

[[gnu::visibility("default")]] int __wrap_fsync(int fd) {
  const std::optional<int> result = fault("fsync");
  return result ? *result : __real_fsync(fd);
}

[[gnu::visibility("default")]] int __wrap_rename(const char* from, const char* to) {
  const std::optional<int> result = fault("rename");
  if (result == 0) return unlink(from);
  return result ? *result : __real_rename(from, to);
}

[[gnu::visibility("default")]] int __wrap_fcntl(int fd, int command, ...) {
  std::va_list rest;
  va_start(rest, command);
  void* argument = va_arg(rest, void*);
  va_end(rest);
  const std::optional<int> result = command == F_OFD_SETLK ? fault("fcntl") : std::nullopt;
  return result ? *result : __real_fcntl(fd, command, argument);
}
}
// NOLINTEND(*-reserved-identifier, cert-dcl*, readability-identifier-naming)
