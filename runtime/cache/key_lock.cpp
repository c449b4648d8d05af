#include "cache/key_lock.hpp"

#include <fcntl.h>

#include <cerrno>
#include <thread>

namespace kjit {
namespace {

/// The kernel has no timed wait for a file lock, short of a signal. A compile takes ten times this or more.
constexpr std::chrono::milliseconds kPollInterval{4};

/// Some network file systems take only 32-bit offsets.
constexpr std::uint64_t kOffsets = std::uint64_t{1} << 30U;

}  // namespace

KeyLock::KeyLock(const Path& file, const Digest& key)
    : fd_(open_shared_file(file)), offset_(static_cast<off_t>(key.low % kOffsets)) {}

// Closing isn't enough: a child forked in the meantime shares the description, and would keep the lock.
KeyLock::~KeyLock() { set(F_UNLCK); }

KeyLock::State KeyLock::acquire(std::chrono::milliseconds patience) {
  const auto deadline = std::chrono::steady_clock::now() + patience;
  while (!set(F_WRLCK)) {
    if (errno != EAGAIN && errno != EACCES) return State::kUnavailable;
    if (std::chrono::steady_clock::now() >= deadline) return State::kBusy;
    std::this_thread::sleep_for(kPollInterval);
  }
  return State::kHeld;
}

bool KeyLock::set(short type) const {
  struct flock range{};
  range.l_type = type;
  range.l_whence = SEEK_SET;
  range.l_start = offset_;
  range.l_len = 1;
  return fcntl(fd_.get(), F_OFD_SETLK, &range) == 0;
}

}  // namespace kjit
