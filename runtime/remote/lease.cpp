#include "remote/lease.hpp"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <thread>

#include "base/text_file.hpp"

namespace kjit::remote {
namespace {

using namespace std::chrono_literals;
using Access = RemoteCache::Access;

/// A lease that lasts longer was not set by kjit, and is ignored.
constexpr std::chrono::milliseconds kLongestTerm = 60s;
constexpr int kRenewalsPerTerm = 4;

/// One holder may die. If the next brings nothing either, the compile itself may fail, and a whole fleet must not line
/// up to learn that.
constexpr int kMostWaits = 2;

/// A waiter asks after each eighth of the time it has waited: soon for a short build, and seldom for a long one.
constexpr int kPollFraction = 8;
constexpr Clock::duration kLongestPoll = 1s;

/// Containers often share a host name and a process id, so the time tells them apart.
std::string holder_name() {
  std::array<char, 256> host{};
  gethostname(host.data(), host.size() - 1);
  return text("{} {}-{}", host.data(), getpid(), Clock::now().time_since_epoch().count());
}

Commands ask_who_holds(const std::string& key) { return {{"GET", key}, {"PTTL", key}}; }

/// From the last two replies, which answer `ask_who_holds`. Empty for nobody.
std::string holder_in(const std::vector<Reply>& replies) {
  if (replies.empty()) return "";
  const std::int64_t milliseconds_left = replies.back().integer;
  return milliseconds_left > 0 && milliseconds_left <= kLongestTerm.count() ? replies.end()[-2].text : "";
}

}  // namespace

Lease::Lease(RemoteCache& cache)
    : cache_(&cache),
      term_(std::min(cache.config().lock_timeout, kLongestTerm)),
      name_(holder_name()),
      heartbeat_([this](Progress progress) { renew(progress); }) {}

bool Lease::try_take(std::string_view subject, RemoteCache::Budget& budget) {
  release();
  if (term_.count() <= 0) return true;
  key_ = RemoteCache::key_of(subject);
  Commands commands = ask_who_holds(key_);
  const Access access = cache_->allows(Access::kWrite) ? Access::kWrite : Access::kRead;
  if (access == Access::kWrite) {
    commands.insert(commands.begin(), {"SET", key_, name_, "NX", "PX", std::to_string(term_.count())});
  }
  renewal_due_ = Clock::now() + term_ / kRenewalsPerTerm;
  holder_ = holder_in(cache_->ask(access, std::move(commands), budget));
  return holder_.empty() || holder_ == name_ || waits_ >= kMostWaits;
}

void Lease::wait(std::string_view what) {
  ++waits_;
  const std::string host = excerpt(holder_.substr(0, holder_.find(' ')));
  cache_->log()(LogLevel::kInfo, "waiting for {} to compile {}", host, what);
  // Leases are not signed, so without a limit the server could stop every build.
  Patience patience(cache_->config().compile_timeout);
  const Clock::time_point start = Clock::now();
  for (Clock::time_point poll_due = start; !patience.is_spent();) {
    timed(cache_->counters().remote_nanoseconds, [] { std::this_thread::sleep_for(kWaitStep); });
    Duty::run_all();
    const Clock::time_point now = Clock::now();
    if (now < poll_due) continue;
    poll_due = now + std::min((now - start) / kPollFraction, kLongestPoll);
    RemoteCache::Budget budget = cache_->config().remote_timeout;
    if (holder_in(cache_->ask(Access::kRead, ask_who_holds(key_), budget)) != holder_) return;
  }
  waits_ = kMostWaits;
  cache_->log()(LogLevel::kWarn, "{} has held the lease on {} for longer than KJIT_COMPILE_TIMEOUT; compiling it here",
                host, what);
}

// Neither of these checks that the lease is still this holder's. At worst that costs one more compile, and a check
// would need scripts, which many servers deny their users. They count as reads because a full server still takes them.

void Lease::renew(Progress progress) {
  if (holder_ != name_ || progress != Progress::kMoving || Clock::now() < renewal_due_) return;
  renewal_due_ = Clock::now() + term_ / kRenewalsPerTerm;
  cache_->post(Access::kRead, {{"PEXPIRE", key_, std::to_string(term_.count())}});
}

void Lease::release() {
  if (holder_ == name_) cache_->post(Access::kRead, {{"DEL", key_}});
  holder_.clear();
}

}  // namespace kjit::remote
