#pragma once

// Every wait in kjit goes in short steps: for a thread, the queue, a lock or a worker. Between two steps the thread
// runs its duties, which its callers left it. That is how a wait is cancelled, and how a lock's holder shows that it
// is alive, without any layer in between knowing of either.

#include <atomic>
#include <chrono>
#include <cstdint>
#include <functional>

namespace kjit {

using Clock = std::chrono::steady_clock;

inline constexpr std::chrono::milliseconds kWaitStep{50};

/// Ends a wait. It is no Error, so that nothing remembers it or takes it for an answer.
struct Cancelled {
  const char* why = "the wait for a build was cancelled";
};

/// Of whatever is waited for.
enum class Progress : std::uint8_t { kMoving, kStopped };

/// Gives this thread a duty for a scope. It runs at most once in `kWaitStep`, and may throw to end the wait.
class Duty {
 public:
  explicit Duty(std::function<void(Progress)> work);
  Duty(const Duty&) = delete;
  Duty& operator=(const Duty&) = delete;
  ~Duty();

  /// A wait calls this between its steps, and other long work wherever it could stop.
  static void run_all(Progress progress = Progress::kMoving);

 private:
  std::function<void(Progress)> work_;
  Duty* outer_;
  Clock::time_point due_;
};

/// Waits until the word holds another value. Whoever changes it calls `wake_all`.
void wait_while(const std::atomic<int>& word, int value);
void wake_all(const std::atomic<int>& word);

/// A time limit for a wait, which doesn't run while this process is suspended.
class Patience {
 public:
  explicit Patience(std::chrono::nanoseconds limit) : left_(limit) {}

  /// Call it once in each step.
  bool is_spent();
  /// How long the next step may be.
  std::chrono::milliseconds step() const;

 private:
  std::chrono::nanoseconds left_;
  Clock::time_point asked_ = Clock::now();
};

/// Holds a word, which starts as 0, against this process's other threads. Unlike a mutex it survives a fork: the word
/// holds a process id, so a child takes over from a thread that it did not inherit.
class Claim {
 public:
  explicit Claim(std::atomic<int>& word);
  Claim(const Claim&) = delete;
  Claim& operator=(const Claim&) = delete;
  ~Claim();

 private:
  std::atomic<int>* word_;
};

}  // namespace kjit
