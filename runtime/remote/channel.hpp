#pragma once

#include <chrono>
#include <functional>
#include <string>
#include <vector>

#include "remote/client.hpp"

namespace kjit::remote {

struct Answer {
  std::vector<Reply> replies{};  ///< One for each command, unless there is a fault.
  std::string fault{};
  bool is_oversized = false;
};

/// An error reply, fit for a message.
std::string complaint(const Reply& error);

/// A connection, and a thread that sends it requests in order. Both exist only while there is work, and a moment
/// longer.
///
/// On that thread a signal can't reach the host, and a caller can leave at its deadline even if a name lookup hangs. A
/// forked child starts with no connection and no requests.
class Channel {
 public:
  Channel(Address address, std::chrono::milliseconds timeout);
  Channel(const Channel&) = delete;
  Channel& operator=(const Channel&) = delete;
  /// Gives what was posted one timeout to finish, as exit does.
  ~Channel();

  /// Throws only Cancelled.
  Answer ask(const Client& client, Commands commands, Deadline deadline) const;

  /// Doesn't wait. `then` runs on the channel's thread, and never once the channel is gone.
  void post(const Client& client, Commands commands, std::function<void(Answer&)> then) const;

  const Address& address() const { return address_; }
  std::chrono::milliseconds timeout() const { return timeout_; }

 private:
  Address address_;
  std::chrono::milliseconds timeout_;
};

}  // namespace kjit::remote
