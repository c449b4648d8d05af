#pragma once

// What lib/kjit/libkjit-redis.so offers. Only that module links hiredis and OpenSSL, and it is loaded only by a process
// that names a server.

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "remote/address.hpp"

namespace kjit::remote {

using Deadline = std::chrono::steady_clock::time_point;
/// Sent together, and answered in order. Each is a command's name and its arguments.
using Commands = std::vector<std::vector<std::string>>;

/// The most that the server can make a process hold.
inline constexpr std::size_t kMostReplyBytes = std::size_t{64} << 20U;
inline constexpr std::size_t kMostReplyItems = 8192;

struct Reply {
  enum class Kind : std::uint8_t { kNil, kInteger, kText, kList, kError };

  Kind kind = Kind::kNil;
  std::int64_t integer = 0;
  std::string text{};
  std::vector<std::string> items{};
};

/// Its thread must block SIGPIPE.
class Connection {
 public:
  virtual ~Connection() = default;

  /// One reply for each command. Throws std::length_error past `kMostReplyBytes`, and std::runtime_error for any other
  /// fault. After either, the connection is of no more use.
  virtual std::vector<Reply> exchange(const Commands& commands, Deadline deadline) = 0;
};

class Client {
 public:
  virtual ~Client() = default;

  /// Throws std::runtime_error. Looking up the host's name may outlast the deadline.
  virtual std::unique_ptr<Connection> connect(const Address& address, Deadline deadline) const = 0;

  /// HMAC-SHA-256, and a check of one in constant time.
  virtual std::string mac(std::string_view key, std::string_view bytes) const = 0;
  virtual bool is_mac(std::string_view claimed, std::string_view key, std::string_view bytes) const = 0;

  /// "hiredis 1.2.0 and OpenSSL 3.0.13".
  virtual std::string libraries() const = 0;
};

}  // namespace kjit::remote

/// Null if the module is of another release than the caller's KJIT_VERSION.
extern "C" [[gnu::visibility("default")]] const kjit::remote::Client* kjit_redis_client(const char* version);
