#pragma once

// How a host and a worker talk: a request and a reply, each a length-prefixed message on a socket.

#include <fcntl.h>
#include <poll.h>
#include <sys/socket.h>

#include <array>
#include <cerrno>
#include <cstring>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "base/files.hpp"
#include "base/format.hpp"
#include "base/refusal.hpp"
#include "base/wire.hpp"

namespace kjit {

/// Moves a new descriptor off 0, 1 and 2, which are free in a host that closed them.
inline Fd above_standard_streams(int fd) {
  const Fd original(fd);
  return Fd(fcntl(fd, F_DUPFD_CLOEXEC, 3));
}

struct SocketPair {
  /// The path is for the error.
  explicit SocketPair(const Path& peer) {
    std::array<int, 2> ends{-1, -1};
    socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data());
    near = above_standard_streams(ends[0]);
    far = above_standard_streams(ends[1]);
    if (!near || !far) fail_errno("open a channel to", peer);
  }

  Fd near;
  Fd far;
};

/// The two sides must take turns. `wait` is called with the poll events before each transfer, and returns false to give
/// up.
class Channel {
 public:
  Channel(int fd, std::function<bool(short)> wait) : fd_(fd), wait_(std::move(wait)) {}

  /// One that waits for as long as it takes.
  explicit Channel(int fd)
      : Channel(fd, [fd](short events) {
          pollfd watched{.fd = fd, .events = events, .revents = 0};
          return poll(&watched, 1, -1) > 0 || errno == EINTR;
        }) {}

  bool send(std::string_view message) const {
    const std::string frame = to_wire(message);
    for (std::string_view rest = frame; !rest.empty();) {
      if (!wait_(POLLOUT)) return false;
      const ssize_t sent = ::send(fd_, rest.data(), rest.size(), MSG_NOSIGNAL | MSG_DONTWAIT);
      if (sent < 0 && errno != EINTR && errno != EAGAIN) return false;
      if (sent > 0) rest.remove_prefix(static_cast<std::size_t>(sent));
    }
    return true;
  }

  std::optional<std::string> receive() const {
    std::string frame;
    std::uint64_t size = 0;
    std::array<char, 16384> buffer{};
    while (frame.size() < sizeof(size) || frame.size() - sizeof(size) < size) {
      if (!wait_(POLLIN)) return std::nullopt;
      const ssize_t got = recv(fd_, buffer.data(), buffer.size(), MSG_DONTWAIT);
      if (got == 0 || (got < 0 && errno != EINTR && errno != EAGAIN)) return std::nullopt;
      if (got > 0) frame.append(buffer.data(), static_cast<std::size_t>(got));
      if (frame.size() >= sizeof(size)) std::memcpy(&size, frame.data(), sizeof(size));
    }
    return std::move(frame.erase(0, sizeof(size)));
  }

 private:
  int fd_;
  std::function<bool(short)> wait_;
};

enum class Reply : std::uint8_t { kError, kResult, kVerdict };

/// Reads a request, and replies with what the handler returns or throws. Returns an exit status.
inline int answer_one(int fd, const std::function<std::string(std::string_view request)>& handler) {
  const Channel channel(fd);
  const std::optional<std::string> request = channel.receive();
  if (!request) return 1;
  std::string reply;
  try {
    reply = to_wire(Reply::kResult, ErrorKind{}, handler(*request));
  } catch (const Verdict& error) {
    reply = to_wire(Reply::kVerdict, error.kind(), std::string_view(error.what()));
  } catch (const Error& error) {
    reply = to_wire(Reply::kError, error.kind(), std::string_view(error.what()));
  }
  return channel.send(reply) ? 0 : 1;
}

/// Returns or throws what that handler did.
inline std::string open_reply(std::string_view reply) {
  Reply outcome{};
  ErrorKind kind{};
  std::string body;
  from_wire(reply, outcome, kind, body);
  if (outcome == Reply::kVerdict) throw Verdict(kind, body);
  if (outcome == Reply::kError) throw Error(kind, body);
  return body;
}

}  // namespace kjit
