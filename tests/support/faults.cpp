// Makes the runtime's system calls misbehave. The linker sends its calls here (--wrap), which unlike LD_PRELOAD also
// works under the sanitizers.
//
//   KJIT_TEST_FAULT=fsync:28   every fsync fails with errno 28; likewise write, rename, and fcntl for locks
//   KJIT_TEST_FAULT=fcntl:0    locks are granted without being taken, as on a file system whose locks are node-local
//   KJIT_TEST_FAULT=rename:0   a rename succeeds, but its file is nowhere to be seen
//   KJIT_TEST_FAULT=geteuid:7  the process seems to be user 7

#include "support/faults.hpp"

#include <dirent.h>
#include <fcntl.h>
#include <spawn.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <csignal>
#include <cstdarg>
#include <cstdlib>
#include <optional>
#include <string>

namespace {

std::atomic<std::uint64_t> dice{0};
std::atomic<std::uint64_t> odds{0};
std::atomic<std::uint64_t> faults_made{0};

/// Sets errno if so. The dice are SplitMix64, whose state is one counter that all threads can share.
bool fails_at_random(int error) {
  const std::uint64_t one_in = odds.load(std::memory_order_relaxed);
  if (one_in == 0) return false;
  // Relaxed, or every system call would order the threads, and hide their races from ThreadSanitizer.
  std::uint64_t roll = dice.fetch_add(0x9E3779B97F4A7C15, std::memory_order_relaxed);
  roll = (roll ^ roll >> 30U) * 0xBF58476D1CE4E5B9;
  roll = (roll ^ roll >> 27U) * 0x94D049BB133111EB;
  if ((roll ^ roll >> 31U) % one_in != 0) return false;
  faults_made.fetch_add(1, std::memory_order_relaxed);
  errno = error;
  return true;
}

/// What the call should return instead of running, with errno set.
std::optional<int> fault(const std::string& call) {
  if (call != "geteuid" && fails_at_random(call == "fcntl" ? ENOLCK : ENOSPC)) return -1;
  const char* setting = std::getenv("KJIT_TEST_FAULT");
  if (setting == nullptr || !std::string(setting).starts_with(call + ":")) return std::nullopt;
  errno = std::stoi(setting + call.size() + 1);
  return errno != 0 ? -1 : 0;
}

}  // namespace

void kjit::testing::fail_at_random(std::uint64_t seed, std::uint64_t one_in) {
  dice = seed;
  odds = one_in;
}

std::uint64_t kjit::testing::random_faults() { return faults_made; }

// NOLINTBEGIN(*-reserved-identifier, cert-dcl*, readability-identifier-naming): the linker chooses these names.
extern "C" {

ssize_t __real_write(int fd, const void* bytes, size_t size);
int __real_fsync(int fd);
int __real_rename(const char* from, const char* to);
int __real_fcntl(int fd, int command, ...);
uid_t __real_geteuid();
int __real_open(const char* path, int flags, ...);
DIR* __real_opendir(const char* path);
ssize_t __real_pread(int fd, void* bytes, size_t size, off_t offset);
decltype(posix_spawn) __real_posix_spawn;

[[gnu::visibility("default")]] int __wrap_open(const char* path, int flags, ...) {
  std::va_list rest;
  va_start(rest, flags);
  const mode_t mode = (flags & O_CREAT) != 0 ? va_arg(rest, mode_t) : 0;
  va_end(rest);
  return fails_at_random(EMFILE) ? -1 : __real_open(path, flags, mode);
}

[[gnu::visibility("default")]] DIR* __wrap_opendir(const char* path) {
  return fails_at_random(EMFILE) ? nullptr : __real_opendir(path);
}

[[gnu::visibility("default")]] ssize_t __wrap_pread(int fd, void* bytes, size_t size, off_t offset) {
  return fails_at_random(EIO) ? -1 : __real_pread(fd, bytes, size, offset);
}

[[gnu::visibility("default")]] int __wrap_posix_spawn(pid_t* pid, const char* path,
                                                      const posix_spawn_file_actions_t* actions,
                                                      const posix_spawnattr_t* attributes, char* const* argv,
                                                      char* const* variables) {
  if (fails_at_random(EAGAIN)) return EAGAIN;
  const int error = __real_posix_spawn(pid, path, actions, attributes, argv, variables);
  if (error == 0 && fails_at_random(0)) kill(*pid, SIGKILL);
  return error;
}

[[gnu::visibility("default")]] uid_t __wrap_geteuid() {
  return fault("geteuid") ? static_cast<uid_t>(errno) : __real_geteuid();
}

[[gnu::visibility("default")]] ssize_t __wrap_write(int fd, const void* bytes, size_t size) {
  const std::optional<int> result = fault("write");
  if (!result) return __real_write(fd, bytes, size);
  const int error = errno;
  // A disk that fills up takes part of the first write.
  if (lseek(fd, 0, SEEK_CUR) == 0) return __real_write(fd, bytes, size / 2);
  errno = error;
  return *result;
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
