#include "base/fork_server.hpp"

#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <fstream>
#include <memory>
#include <utility>
#include <vector>

#include "base/channel.hpp"
#include "base/thread.hpp"
#include "base/waiting.hpp"

namespace kjit {
namespace {

/// The worker itself only waits. Each call has its own limit.
constexpr std::chrono::years kNoTimeLimit{100};

/// A message of one byte that carries a descriptor.
class Envelope {
 public:
  Envelope() {
    message_.msg_iov = &part_;
    message_.msg_iovlen = 1;
    message_.msg_control = control_.data();
    message_.msg_controllen = control_.size();
  }

  bool send(int socket, int fd) {
    cmsghdr* header = CMSG_FIRSTHDR(&message_);
    header->cmsg_len = CMSG_LEN(sizeof(fd));
    header->cmsg_level = SOL_SOCKET;
    header->cmsg_type = SCM_RIGHTS;
    std::memcpy(CMSG_DATA(header), &fd, sizeof(fd));
    return sendmsg(socket, &message_, MSG_NOSIGNAL | MSG_DONTWAIT) == 1;
  }

  /// Holds -1 once the other side has hung up.
  Fd receive(int socket) {
    int fd = -1;
    const cmsghdr* header = recvmsg(socket, &message_, 0) == 1 ? CMSG_FIRSTHDR(&message_) : nullptr;
    if (header != nullptr) std::memcpy(&fd, CMSG_DATA(header), sizeof(fd));
    return Fd(fd);
  }

 private:
  char byte_ = 0;
  iovec part_{.iov_base = &byte_, .iov_len = 1};
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(int))> control_{};
  msghdr message_{};
};

/// Closing a socket isn't enough to hang up: a process that the host forked meanwhile holds it too.
struct HangUp {
  void operator()(const Fd* socket) const { shutdown(socket->get(), SHUT_RDWR); }
};

/// A fork is not the host's child, so waitid can't tell. 0 is one that the worker has yet to make.
Progress progress_of(pid_t fork) {
  std::ifstream status(text("/proc/{}/stat", fork));
  std::string line;
  std::getline(status, line);
  return fork == 0 || line.find(") T ") != std::string::npos ? Progress::kStopped : Progress::kMoving;
}

struct Fork {
  pid_t pid = 0;
  Fd socket;
};

[[noreturn]] void be_fork(pid_t parent, int socket, const std::function<std::string(std::string_view)>& handler) {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  const bool is_wanted = getppid() == parent && Channel(socket).send(to_wire(getpid()));
  _exit(is_wanted ? answer_one(socket, handler) : 1);
}

/// Kills the fork if its caller has hung up, and hangs up if the fork has ended. True in either case.
bool is_over(const Fork& fork) {
  pollfd watched{.fd = fork.socket.get(), .events = POLLRDHUP, .revents = 0};
  const bool is_abandoned = poll(&watched, 1, 0) > 0;
  if (is_abandoned) kill(fork.pid, SIGKILL);
  if (waitpid(fork.pid, nullptr, is_abandoned ? 0 : WNOHANG) == 0) return false;
  HangUp()(&fork.socket);
  return true;
}

}  // namespace

ForkServer::ForkServer(WorkerProgram program, std::string_view verb, std::string request)
    : program_(std::move(program)) {
  const auto ends = std::make_shared<SocketPair>(program_.path);
  door_ = std::move(ends->near);
  parent_ = start_thread([this, ends, verb = std::string(verb), request = std::move(request)] {
    try {
      const Duty stop([this](Progress) {
        if (is_dismissed_) throw Cancelled();
      });
      call_worker({program_.path, kNoTimeLimit, program_.memory_bytes}, verb, request, ends->far);
    } catch (...) {  // NOLINT(bugprone-empty-catch): however it ended, calls now go unanswered.
    }
    has_ended_ = true;
  });
  if (!parent_.joinable()) has_ended_ = true;
}

ForkServer::~ForkServer() {
  is_dismissed_ = true;
  HangUp()(&door_);
  if (parent_.joinable()) parent_.join();
}

std::optional<std::string> ForkServer::call(std::string_view request) const {
  Patience patience(program_.timeout);
  const SocketPair ends(program_.path);
  const std::unique_ptr<const Fd, HangUp> hang_up(&ends.near);
  if (!Envelope().send(door_.get(), ends.far.get())) return std::nullopt;

  pid_t fork = 0;
  const Channel channel(ends.near.get(), [&](short events) {
    while (!has_ended_) {
      pollfd watched{.fd = ends.near.get(), .events = events, .revents = 0};
      if (poll(&watched, 1, static_cast<int>(patience.step().count())) > 0) return true;
      if (patience.is_spent()) program_.fail_timed_out();
      Duty::run_all(progress_of(fork));
    }
    return false;
  });
  const std::optional<std::string> greeting = channel.receive();
  if (!greeting) return std::nullopt;
  from_wire(*greeting, fork);
  const std::optional<std::string> reply = channel.send(request) ? channel.receive() : std::nullopt;
  return reply ? std::optional(open_reply(*reply)) : std::nullopt;
}

void serve_forks(std::chrono::milliseconds idle_limit, const std::function<std::string(std::string_view)>& handler) {
  static_cast<void>(
      std::signal(SIGCHLD, SIG_DFL));  // Were it ignored, as the host's may be, no fork could be waited for.
  const pid_t self = getpid();
  std::vector<Fork> forks;
  for (Clock::time_point busy = Clock::now(); Clock::now() - busy < idle_limit;) {
    std::vector<pollfd> watched{{.fd = kGiftDescriptor, .events = POLLIN, .revents = 0}};
    for (const Fork& fork : forks) watched.push_back({.fd = fork.socket.get(), .events = POLLRDHUP, .revents = 0});
    poll(watched.data(), watched.size(), static_cast<int>(kWaitStep.count()));
    if (!forks.empty()) busy = Clock::now();
    std::erase_if(forks, is_over);
    if (watched[0].revents == 0) continue;

    Fd socket = Envelope().receive(kGiftDescriptor);
    if (!socket) break;
    const pid_t pid = ::fork();
    if (pid == 0) be_fork(self, socket.get(), handler);
    if (pid < 0) break;
    forks.push_back({pid, std::move(socket)});
    busy = Clock::now();
  }
  for (const Fork& fork : forks) {
    kill(fork.pid, SIGKILL);
    waitpid(fork.pid, nullptr, 0);
  }
}

}  // namespace kjit
