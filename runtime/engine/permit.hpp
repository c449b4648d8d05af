#pragma once

#include <optional>
#include <string_view>

#include "base/log.hpp"
#include "base/waiting.hpp"
#include "cache/disk_cache.hpp"
#include "cache/key_lock.hpp"
#include "engine/queue.hpp"

namespace kjit {

/// What a thread needs to compile an entry: a turn in this process's queue, and the key's lock among processes.
///
/// The turn comes first, so that other processes don't wait for a compile that is only queued. But a turn is never held
/// while waiting for the lock, so that another process's slow compile delays no other key here.
class Permit {
 public:
  Permit(const Config& config, const Log& log, const DiskCache& cache, Width width);

  /// Whether this thread may compile the entry now. Never waits.
  bool try_acquire(const EntryId& id);

  /// Waits for one thing that `try_acquire` lacked. Look in the cache before trying again.
  void wait(std::string_view what);

  /// The compile is over. The lock stays until the entry has been saved.
  void end_turn() { turn_.give_back(); }

 private:
  bool try_lock();

  const Config* config_;
  const Log* log_;
  const DiskCache* cache_;
  Turn turn_;
  EntryId id_;
  std::optional<KeyLock> lock_;
  bool lock_settled_ = false;  ///< It is held, or there is no use in waiting for it.
  Duty heartbeat_;
};

}  // namespace kjit
