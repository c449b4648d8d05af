#pragma once

#include <atomic>
#include <chrono>
#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "base/log.hpp"
#include "base/once.hpp"
#include "engine/counters.hpp"
#include "remote/channel.hpp"
#include "remote/seal.hpp"

namespace kjit {

/// Values on a Redis or Valkey server, each under a name and a part of it. Every value that it gives has been verified.
///
/// Nothing here throws but Cancelled. A fault is logged and counted, and then the server is left alone for a while.
class RemoteCache {
 public:
  /// What the server may still cost one job. Requests wait for no longer, and take their time out of it.
  using Budget = std::chrono::nanoseconds;

  /// Throws kInvalidArgument for a malformed setting. Loads and opens nothing yet.
  RemoteCache(const Config& config, const Log& log, Counters& counters);

  /// Each of these has a timeout of its own.
  std::map<std::string, std::string> get_parts(std::string_view name);
  /// Gives the bytes that stand: an earlier writer's, or else these.
  std::string put_if_absent(std::string_view name, std::string bytes, std::string_view part);

  /// These are steps of a job.
  std::optional<std::string> get(std::string_view name, std::string_view part, Budget& budget);
  std::map<std::string, std::string> get_parts(std::string_view name, Budget& budget);
  /// With no budget it doesn't wait.
  void put(std::string_view name, std::string_view bytes, std::string_view part, Budget* budget);
  /// For what only helps to find an entry. It doesn't wait, and doesn't count as an upload.
  void put_hint(std::string_view name, std::string_view bytes, std::string_view part);

  /// A server that is full, a replica, or closed to this user's writes is still read.
  enum class Access : std::uint8_t { kRead, kWrite };

  /// One reply for each command, or none at all if any failed or was not sent.
  std::vector<remote::Reply> ask(Access access, remote::Commands commands, Budget& budget);
  /// Doesn't wait. What is posted is sent in order.
  void post(Access access, remote::Commands commands);
  bool allows(Access access) const;

  /// For `doctor`: ignores the back-off, and neither logs nor counts.
  remote::Answer probe(remote::Commands commands);

  /// Logs and counts a value that can't be used.
  void refuse(std::string_view name, std::string_view why);

  /// Loads the client module and reads the key, the first time. Unlike the rest, it throws.
  const remote::Seal& seal();

  static std::string key_of(std::string_view name) { return "kjit:1:" + std::string(name); }
  const remote::Address& address() const { return asks_.address(); }
  const Config& config() const { return *config_; }
  const Log& log() const { return *log_; }
  Counters& counters() const { return *counters_; }

 private:
  struct BackOff {
    std::atomic<Clock::time_point> until{};
    std::atomic<int> failures{0};
    std::atomic_flag has_warned;
  };

  std::vector<remote::Reply> ask_on(const remote::Channel& channel, Access access, remote::Commands commands,
                                    Budget& budget);
  const remote::Seal* seal_for(Access access);
  std::optional<std::string> close(std::string_view name, std::string_view part, std::string_view bytes);
  std::optional<std::string> open(std::string_view name, std::string_view part, std::string_view value);
  bool accept(Access access, const remote::Answer& answer);
  void back_off(Access access, std::string_view fault);

  const Config* config_;
  const Log* log_;
  Counters* counters_;
  Config::Path key_file_;
  Once<remote::Seal> seal_;
  BackOff reads_;
  BackOff writes_;
  std::atomic_flag has_warned_of_value_;
  // Two, so that no fetch waits behind an upload. They come last, since their threads use the rest.
  remote::Channel asks_;
  remote::Channel posts_;
};

}  // namespace kjit
