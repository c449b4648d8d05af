#pragma once

#include <chrono>
#include <cstdint>

#include "base/digest.hpp"
#include "base/files.hpp"

namespace kjit {

/// Saves processes from compiling one key twice. Nothing else depends on it, so any failure just leaves it unheld.
///
/// It is an open-file-description lock on one byte of the cache's one lock file. The kernel releases it when the holder
/// dies, and there is no file per key to clean up: deleting lock files gives ESTALE on NFS.
class KeyLock {
 public:
  enum class State : std::uint8_t { kHeld, kBusy, kUnavailable };

  KeyLock(const Path& file, const Digest& key);
  KeyLock(const KeyLock&) = delete;
  KeyLock& operator=(const KeyLock&) = delete;
  ~KeyLock();

  /// Gives kBusy if somebody else still holds it after `patience`.
  State acquire(std::chrono::milliseconds patience);

 private:
  bool set(short type) const;

  Fd fd_;
  off_t offset_;
};

}  // namespace kjit
