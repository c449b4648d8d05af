#pragma once

#include <atomic>
#include <chrono>

#include "base/once.hpp"
#include "base/waiting.hpp"
#include "kjit/error.hpp"

namespace kjit {

/// A failure that the same inputs will always give, such as a broken rule or a syntax error.
class Verdict : public Error {
 public:
  using Error::Error;
};

/// The memory of why something failed. A Verdict stands for good. Any other Error stands for a short while, so that
/// callers who ask all the time get a cheap no, and still get a yes soon after its cause has gone.
class Refusal {
 public:
  enum class Retry : std::uint8_t {
    /// For a look at files. Ten retries may come at once, so that an edit counts at the next call. After those, one in
    /// 0.1 s, or fewer if they would take over a twentieth of the caller's time.
    kEagerly,
    /// For a worker. The first retry may come at once, unless a limit was hit. Then the wait is 1 s, and grows fourfold
    /// up to twenty times the length of the attempt.
    kSparingly,
  };

  /// Null once it has lapsed. To one who insists, only a Verdict stands. Takes no lock.
  const Error* standing(bool insist = false) const;
  /// The last failure, lapsed or not.
  const Error* latest() const { return error_.peek(); }

  /// Throws the standing error, or else runs the work and remembers how it went.
  template <class Work>
  auto attempt(Retry retry, bool insist, Work work) {
    if (const Error* error = standing(insist)) throw Error(*error);
    const std::chrono::nanoseconds start = meter(retry);
    try {
      auto result = work();
      lapses_ = Clock::time_point();
      failures_ = 0;
      return result;
    } catch (const Error& error) {
      remember(error, retry, meter(retry) - start);
      throw Error(error);  // To the caller, whose inputs are others, it is no Verdict.
    }
  }

 private:
  /// What attempts are charged by: this thread's CPU time for a look, which leaves out any wait, and else the clock.
  static std::chrono::nanoseconds meter(Retry retry);
  void remember(const Error& error, Retry retry, std::chrono::nanoseconds cost);

  Latest<Error> error_;
  std::atomic<Clock::time_point> lapses_{};
  std::atomic<int> failures_{0};
};

}  // namespace kjit
