#include "base/refusal.hpp"

#include <algorithm>
#include <ctime>

namespace kjit {
namespace {

using namespace std::chrono_literals;
using std::chrono::nanoseconds;

constexpr Clock::time_point kNever = Clock::time_point::max();

/// Retries take at most one part in this many of the time.
constexpr int kThrift = 20;

/// Each eager retry is charged some time, and may run up this much debt.
constexpr nanoseconds kCredit = 1s;
constexpr nanoseconds kLeastCharge = 100ms;
constexpr nanoseconds kMostCharge = 3s;

constexpr nanoseconds kFirstWait = 1s;
constexpr int kMostGrowths = 4;

}  // namespace

const Error* Refusal::standing(bool insist) const {
  const Clock::time_point lapses = lapses_;
  if (lapses == kNever) return latest();
  return !insist && lapses != Clock::time_point() && Clock::now() < lapses ? latest() : nullptr;
}

nanoseconds Refusal::meter(Retry retry) {
  if (retry == Retry::kSparingly) return Clock::now().time_since_epoch();
  timespec used{};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
  return std::chrono::seconds(used.tv_sec) + nanoseconds(used.tv_nsec);
}

void Refusal::remember(const Error& error, Retry retry, nanoseconds cost) {
  error_.set(Digest::of(error.what()), error);
  const Clock::time_point now = Clock::now();
  if (dynamic_cast<const Verdict*>(&error) != nullptr) {
    lapses_ = kNever;
  } else if (retry == Retry::kEagerly) {
    // One who insists skips the wait, and must not lengthen it for others.
    lapses_ = std::clamp(lapses_.load(), now - kCredit, now) + std::clamp(kThrift * cost, kLeastCharge, kMostCharge);
  } else {
    const int growths = std::min(failures_++ - (error.kind() == ErrorKind::kCompile ? 0 : 1), kMostGrowths);
    lapses_ = growths < 0 ? now : now + std::clamp(kThrift * cost, kFirstWait, kFirstWait * (1 << (2 * growths)));
  }
}

}  // namespace kjit
