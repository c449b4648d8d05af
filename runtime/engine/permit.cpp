#include "engine/permit.hpp"

namespace kjit {

Permit::Permit(const Config& config, const Log& log, const DiskCache& cache, Width width)
    : config_(&config), log_(&log), cache_(&cache), turn_(width), heartbeat_([this](Progress progress) {
        if (lock_ && progress == Progress::kMoving) lock_->beat();
      }) {}

bool Permit::try_acquire(const EntryId& id) {
  if (id != id_) {  // The sources may change during a wait.
    id_ = id;
    lock_.reset();
    lock_settled_ = false;
  }
  return turn_.try_take() && try_lock();
}

void Permit::wait(std::string_view what) {
  turn_.take();
  if (try_lock()) return;
  turn_.give_back();
  (*log_)(LogLevel::kInfo, "waiting for another process to compile {}", what);
  if (lock_->acquire(config_->lock_timeout) == KeyLock::State::kBusy) {
    (*log_)(LogLevel::kWarn,
            "another process has held the lock on {} for {} s (KJIT_LOCK_TIMEOUT) with no progress; compiling it here",
            what, std::chrono::duration<double>(config_->lock_timeout).count());
  }
  lock_settled_ = true;
}

bool Permit::try_lock() {
  const std::optional<Store>& store = cache_->writable();
  if (lock_settled_ || !store) return true;
  try {
    store->prepare(id_);
  } catch (const Error&) {
    return true;  // Saving will fail too, and say so.
  }
  if (!lock_) lock_.emplace(store->lock_path(), id_.recipe);
  return lock_settled_ = lock_->acquire({}) != KeyLock::State::kBusy;
}

}  // namespace kjit
