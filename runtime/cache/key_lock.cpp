#include "cache/key_lock.hpp"

#include <fcntl.h>
#include <pthread.h>

#include <cerrno>
#include <mutex>
#include <set>
#include <thread>

#include "base/waiting.hpp"

namespace kjit {
namespace {

/// The kernel has no timed wait for a file lock, short of a signal. A compile takes ten times this or more.
constexpr std::chrono::milliseconds kPollInterval{4};

/// Some network file systems take only 32-bit offsets. The keys have the lower half of those, and the pulses the upper.
constexpr off_t kOffsets = off_t{1} << 30U;

/// A forked child shares its parent's descriptions, and would keep their locks after the parent's death. So it closes
/// them at once.
struct OpenLocks {
  std::mutex mutex;
  std::set<Fd*> files;

  static OpenLocks& get() {
    static OpenLocks* const kAll = [] {
      pthread_atfork([] { get().mutex.lock(); }, [] { get().mutex.unlock(); }, [] { get().close_in_child(); });
      return new OpenLocks;
    }();
    return *kAll;
  }

  void close_in_child() {
    for (Fd* file : files) *file = Fd();
    files.clear();
    mutex.unlock();
  }
};

/// At load, so that no fork can come in the middle of it.
[[gnu::constructor]] void watch_forks() { OpenLocks::get(); }

struct flock byte_at(off_t offset, short type) {
  struct flock range{};
  range.l_type = type;
  range.l_whence = SEEK_SET;
  range.l_start = offset;
  range.l_len = 1;
  return range;
}

}  // namespace

KeyLock::KeyLock(const Path& file, const Digest& key) : offset_(static_cast<off_t>(key.low % kOffsets)) {
  const std::scoped_lock lock(OpenLocks::get().mutex);
  fd_ = open_shared_file(file);
  OpenLocks::get().files.insert(&fd_);
}

KeyLock::~KeyLock() {
  // Closing isn't enough: a child that is being spawned shares the description until it runs its program.
  if (pulse_held_) set(offset_ + kOffsets, F_UNLCK);
  if (held_) set(offset_, F_UNLCK);
  const std::scoped_lock lock(OpenLocks::get().mutex);
  OpenLocks::get().files.erase(&fd_);
}

KeyLock::State KeyLock::acquire(std::chrono::milliseconds patience) {
  Patience left(patience);
  bool pulse = false;
  while (!set(offset_, F_WRLCK)) {
    if (errno != EAGAIN && errno != EACCES) return State::kUnavailable;
    if (is_locked_by_another(offset_ + kOffsets) != pulse) {
      pulse = !pulse;
      left = Patience(patience);
    }
    if (left.is_spent()) return State::kBusy;
    Duty::run_all();
    std::this_thread::sleep_for(kPollInterval);
  }
  held_ = true;
  return State::kHeld;
}

void KeyLock::beat() {
  if (held_ && set(offset_ + kOffsets, pulse_held_ ? F_UNLCK : F_WRLCK)) pulse_held_ = !pulse_held_;
}

bool KeyLock::set(off_t offset, short type) const {
  struct flock range = byte_at(offset, type);
  return fcntl(fd_.get(), F_OFD_SETLK, &range) == 0;
}

bool KeyLock::is_locked_by_another(off_t offset) const {
  struct flock range = byte_at(offset, F_WRLCK);
  return fcntl(fd_.get(), F_OFD_GETLK, &range) == 0 && range.l_type != F_UNLCK;
}

}  // namespace kjit
