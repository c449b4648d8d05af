#pragma once

#include <unistd.h>

#include <atomic>

namespace kjit {

/// A value made on first use, by one thread while the others wait. If making it throws, the next caller tries again.
///
/// Unlike std::call_once this survives fork: the claim holds a process id, so a child takes over the work of a thread
/// that it did not inherit.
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
    if (const T* value = peek()) return *value;
    const Claim claim(maker_);
    if (peek() == nullptr) value_.store(new T(make()), std::memory_order_release);
    return *peek();
  }

 private:
  class Claim {
   public:
    explicit Claim(std::atomic<pid_t>& maker) : maker_(&maker) {
      const pid_t self = getpid();
      while (maker.exchange(self) == self) maker.wait(self);
    }
    Claim(const Claim&) = delete;
    Claim& operator=(const Claim&) = delete;
    ~Claim() {
      maker_->store(0);
      maker_->notify_all();
    }

   private:
    std::atomic<pid_t>* maker_;
  };

  std::atomic<const T*> value_{nullptr};
  std::atomic<pid_t> maker_{0};
};

}  // namespace kjit
