#include "base/waiting.hpp"

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <climits>
#include <ctime>
#include <utility>

namespace kjit {
namespace {

struct Duties {
  Duty* innermost = nullptr;
  bool running = false;
};

thread_local Duties duties;

/// Hides a thread's duties from whatever one of them calls.
class OnDuty {
 public:
  OnDuty() : before_(std::exchange(duties, {.innermost = nullptr, .running = true})) {}
  OnDuty(const OnDuty&) = delete;
  OnDuty& operator=(const OnDuty&) = delete;
  ~OnDuty() { duties = before_; }

 private:
  Duties before_;
};

}  // namespace

Duty::Duty(std::function<void(Progress)> work)
    : work_(std::move(work)), outer_(std::exchange(duties.innermost, this)) {}
Duty::~Duty() { duties.innermost = outer_; }

void Duty::run_all(Progress progress) {
  // This thread may hold the very thing that it would wait for.
  if (duties.running) throw Cancelled{"a signal handler or callback that interrupts a build can't wait for another"};
  const Clock::time_point now = Clock::now();
  for (Duty* duty = duties.innermost; duty != nullptr; duty = duty->outer_) {
    if (now < duty->due_) continue;
    duty->due_ = now + kWaitStep;
    const OnDuty hidden;
    duty->work_(progress);
  }
}

// std::atomic::wait has no time limit.
void wait_while(const std::atomic<int>& word, int value) {
  const timespec step{.tv_sec = 0, .tv_nsec = std::chrono::nanoseconds(kWaitStep).count()};
  while (word == value) {
    syscall(SYS_futex, &word, FUTEX_WAIT_PRIVATE, value, &step);
    if (word == value) Duty::run_all();
  }
}

void wake_all(const std::atomic<int>& word) { syscall(SYS_futex, &word, FUTEX_WAKE_PRIVATE, INT_MAX); }

bool Patience::is_spent() {
  // A step that took far longer than it should was mostly spent suspended.
  const Clock::time_point now = Clock::now();
  left_ -= std::min<std::chrono::nanoseconds>(now - std::exchange(asked_, now), 4 * kWaitStep);
  return left_.count() <= 0;
}

std::chrono::milliseconds Patience::step() const {
  return std::clamp(std::chrono::ceil<std::chrono::milliseconds>(left_), {}, kWaitStep);
}

Claim::Claim(std::atomic<int>& word) : word_(&word) {
  const pid_t self = getpid();
  while (word.exchange(self) == self) wait_while(word, self);
}

Claim::~Claim() {
  word_->store(0);
  wake_all(*word_);
}

}  // namespace kjit
