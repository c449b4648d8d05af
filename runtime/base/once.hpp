#pragma once

#include <unistd.h>

#include <atomic>
#include <memory>
#include <utility>

#include "base/digest.hpp"
#include "base/insert_only_table.hpp"
#include "base/waiting.hpp"

namespace kjit {

/// A value made on first use, by one thread while the others wait. If making it throws, the next caller tries again.
/// Unlike std::call_once it survives a fork, and the wait can be cancelled.
template <class T>
class Once {
 public:
  Once() = default;
  Once(const Once&) = delete;
  Once& operator=(const Once&) = delete;
  ~Once() { delete value_.load(); }

  const T* peek() const { return value_.load(std::memory_order_acquire); }

  template <class Make>
  const T& get(Make make) {
    return *offer([&] { return std::unique_ptr<T>(new T(make())); });
  }

  /// The same, where `make` gives a pointer and may give null to leave the value unmade.
  template <class Make>
  const T* offer(Make make) {
    if (const T* value = peek()) return value;
    const Claim claim(maker_);
    if (peek() == nullptr) value_.store(make().release(), std::memory_order_release);
    return peek();
  }

 private:
  std::atomic<const T*> value_{nullptr};
  std::atomic<int> maker_{0};
};

/// A value that is seldom replaced, and is read without a lock. Each distinct one is kept, for the readers who have it.
template <class T>
class Latest {
 public:
  /// Null until one is set.
  const T* peek() const { return latest_.load(std::memory_order_acquire); }

  /// Values with one digest count as the same.
  const T& set(const Digest& digest, T value) {
    const T& kept = all_[{digest.high, digest.low}].get([&] { return std::move(value); });
    latest_.store(&kept, std::memory_order_release);
    return kept;
  }

 private:
  std::atomic<const T*> latest_{nullptr};
  InsertOnlyTable<Once<T>, 2> all_;
};

/// This process's T. A forked child starts with a new one, since its parent's may be locked or half changed. None is
/// ever destroyed: threads may use it during exit.
template <class T>
T& for_this_process() {
  struct Instance {
    pid_t process = 0;
    Instance* inherited = nullptr;
    T value{};
  };
  static constinit std::atomic<Instance*> latest{nullptr};
  const pid_t self = getpid();
  Instance* found = latest.load();
  if (found != nullptr && found->process == self) return found->value;
  std::unique_ptr<Instance> fresh(new Instance{self, found});
  return latest.compare_exchange_strong(found, fresh.get()) ? fresh.release()->value : found->value;
}

}  // namespace kjit
