#pragma once

#include <chrono>
#include <cstdint>

#include "base/digest.hpp"
#include "base/files.hpp"

namespace kjit {

/// Saves processes from compiling one key twice. Nothing else depends on it, so any failure just leaves it unheld.
///
/// It is an open-file-description lock on one byte of the cache's one lock file. The kernel releases it when the holder
/// dies, and there is no file per key to clean up: deleting lock files gives ESTALE on NFS. The holder shows that it is
/// alive by locking and unlocking a second byte, 2^30 further on, so nothing is written and no clocks must agree.
class KeyLock {
 public:
  enum class State : std::uint8_t { kHeld, kBusy, kUnavailable };

  KeyLock(const Path& file, const Digest& key);
  KeyLock(const KeyLock&) = delete;
  KeyLock& operator=(const KeyLock&) = delete;
  ~KeyLock();

  /// Gives kBusy if somebody else holds it and has not called `beat` for `patience`.
  State acquire(std::chrono::milliseconds patience);

  /// Keeps the waiters waiting. Does nothing unless the lock is held.
  void beat();

 private:
  bool set(off_t offset, short type) const;
  bool is_locked_by_another(off_t offset) const;

  Fd fd_;
  off_t offset_;
  bool held_ = false;
  bool pulse_held_ = false;
};

}  // namespace kjit
