#include "base/worker_process.hpp"

#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <csignal>
#include <optional>

#include "base/channel.hpp"
#include "base/format.hpp"
#include "base/strings.hpp"
#include "base/waiting.hpp"
#include "base/wire.hpp"

namespace kjit {
namespace {

/// The remote cache's URL may hold a password, and a worker has no use for any of its settings.
std::vector<char*> worker_environment() {
  std::vector<char*> variables;
  for (char** variable = environ; variable != nullptr && *variable != nullptr; ++variable) {
    if (!std::string_view(*variable).starts_with("KJIT_REMOTE_")) variables.push_back(*variable);
  }
  variables.push_back(nullptr);
  return variables;
}

/// Library and worker come from one build; this catches a worker left over from another.
constexpr std::string_view kProtocol = "kjit-worker " KJIT_VERSION ", protocol 2";

/// Deeply nested templates need more stack than the usual 8 MiB.
constexpr rlim_t kWorkerStackBytes = rlim_t{64} << 20U;

class Child {
 public:
  Child(const Path& program, const Fd& gift)
      : output_(above_standard_streams(memfd_create("kjit-worker", MFD_CLOEXEC))) {
    if (!output_) fail_errno("open a channel to", program);
    SocketPair ends(program);
    socket_ = std::move(ends.near);
    spawn(program, ends.far, gift);
  }
  Child(const Child&) = delete;
  Child& operator=(const Child&) = delete;
  ~Child() {
    if (running()) kill(-pid_, SIGKILL);  // Its whole group, since it may be a script.
    while (!reap(0)) {
    }
  }

  int socket() const { return socket_.get(); }
  bool running() { return !reap(WNOHANG); }

  Progress progress() const {
    siginfo_t info{};
    waitid(P_PID, static_cast<id_t>(pid_), &info, WSTOPPED | WNOHANG | WNOWAIT);
    return info.si_pid != 0 ? Progress::kStopped : Progress::kMoving;
  }

  /// Empty where the host ignores SIGCHLD or reaps every child itself.
  std::optional<int> status() const { return status_; }

  /// The start of what it printed.
  std::string output() const {
    std::array<char, 2048> buffer{};
    const ssize_t got = pread(output_.get(), buffer.data(), buffer.size(), 0);
    return std::string(trim({buffer.data(), static_cast<std::size_t>(std::max<ssize_t>(got, 0))}));
  }

 private:
  void spawn(const Path& program, const Fd& far_end, const Fd& gift) {
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, far_end.get(), STDIN_FILENO);
    posix_spawn_file_actions_adddup2(&actions, output_.get(), STDOUT_FILENO);
    posix_spawn_file_actions_adddup2(&actions, output_.get(), STDERR_FILENO);
    if (gift) posix_spawn_file_actions_adddup2(&actions, gift.get(), kGiftDescriptor);

    // In a group of its own, the child misses the Ctrl-C or SIGTERM that starts its host's graceful shutdown.
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    sigset_t none;  // This thread may block every signal.
    sigemptyset(&none);
    posix_spawnattr_setsigmask(&attributes, &none);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP | POSIX_SPAWN_SETSIGMASK);

    std::string name = program.string();
    const std::array<char*, 2> argv{name.data(), nullptr};
    const int error =
        posix_spawn(&pid_, program.c_str(), &actions, &attributes, argv.data(), worker_environment().data());
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    if (error == 0) return;
    const bool passing = error == EAGAIN || error == ENOMEM || error == EMFILE || error == ENFILE;
    fail(passing ? ErrorKind::kIo : ErrorKind::kToolchain, "cannot start the worker {}: {}", program,
         std::generic_category().message(error));
  }

  bool reap(int flags) {
    if (pid_ == 0) return true;
    int status = 0;
    const pid_t result = waitpid(pid_, &status, flags);
    if (result == 0 || (result < 0 && errno == EINTR)) return false;
    if (result > 0) status_ = status;
    pid_ = 0;
    return true;
  }

  Fd output_;
  Fd socket_;
  pid_t pid_ = 0;
  std::optional<int> status_;
};

[[noreturn]] void explain_silence(Child& child, const WorkerProgram& program, Patience& patience) {
  // The socket closes a moment before the process can be reaped.
  while (child.running() && !patience.is_spent()) {
    poll(nullptr, 0, 1);
    Duty::run_all();
  }
  if (child.running()) program.fail_timed_out();
  const std::string output = child.output().empty() ? "" : ":\n" + child.output();
  const std::optional<int> status = child.status();
  if (!status) fail(ErrorKind::kIo, "the worker {} ended without an answer{}", program.path, output);
  if (WIFEXITED(*status)) {
    fail(ErrorKind::kIo, "the worker {} exited with status {} and no answer{}", program.path, WEXITSTATUS(*status),
         output);
  }
  const int signal = WTERMSIG(*status);
  if (signal != SIGSEGV && signal != SIGABRT && signal != SIGBUS && signal != SIGILL && signal != SIGFPE) {
    fail(ErrorKind::kIo, "the worker was killed by signal {}{}{}", signal,
         signal == SIGKILL ? ", perhaps for want of memory; KJIT_JOBS sets how many run at once" : "", output);
  }
  fail(ErrorKind::kCompile, "the worker crashed with signal {}, perhaps out of stack or at its limit of {}{}", signal,
       program.memory_limit(), output);
}

void set_soft_limit(decltype(RLIMIT_CORE) resource, rlim_t value) {
  rlimit limit{};
  getrlimit(resource, &limit);
  limit.rlim_cur = std::min(value, limit.rlim_max);
  setrlimit(resource, &limit);
}

void confine([[maybe_unused]] std::uint64_t memory_bytes, [[maybe_unused]] bool has_gift) {
#ifdef SYS_close_range
  // Whatever the host left inheritable, such as a listening socket.
  syscall(SYS_close_range, kGiftDescriptor + (has_gift ? 1 : 0), ~0U, 0U);
#endif
  set_soft_limit(RLIMIT_CORE, 0);
  set_soft_limit(RLIMIT_STACK, kWorkerStackBytes);
#ifndef KJIT_SANITIZED  // A sanitizer's shadow memory counts against the cap.
  if (memory_bytes > 0) set_soft_limit(RLIMIT_DATA, memory_bytes);
#endif
}

}  // namespace

std::string WorkerProgram::memory_limit() const {
  const bool is_large = memory_bytes >> 20U != 0;
  return text("{} {} (KJIT_COMPILE_MEMORY)", is_large ? memory_bytes >> 20U : memory_bytes, is_large ? "MiB" : "bytes");
}

void WorkerProgram::fail_timed_out() const {
  fail(ErrorKind::kCompile, "the worker was stopped at its limit of {} s (KJIT_COMPILE_TIMEOUT)",
       std::chrono::duration<double>(timeout).count());
}

Path find_worker() {
  // The second place serves programs in bin/ that have the runtime linked in.
  const Path here = own_directory();
  for (const Path& path : {here / "kjit/kjit-worker", here.parent_path() / "lib/kjit/kjit-worker"}) {
    if (path.is_absolute() && access(path.c_str(), X_OK) == 0) return path;
  }
  return {};
}

std::string call_worker(const WorkerProgram& program, std::string_view verb, std::string_view request, const Fd& gift) {
  Patience patience(program.timeout);
  Child child(program.path, gift);
  const Channel channel(child.socket(), [&](short events) {
    while (true) {
      // The socket alone can't tell of a death: a process forked at the wrong moment holds the child's end open.
      const bool running = child.running();
      pollfd watched{.fd = child.socket(), .events = events, .revents = 0};
      if (poll(&watched, 1, running ? static_cast<int>(patience.step().count()) : 0) > 0) return true;
      if (!running || patience.is_spent()) return false;
      Duty::run_all(child.progress());
    }
  });

  const bool sent =
      channel.send(to_wire(kProtocol, getpid(), program.memory_bytes, static_cast<bool>(gift), verb, request));
  const std::optional<std::string> reply = sent ? channel.receive() : std::nullopt;
  if (!reply) explain_silence(child, program, patience);
  return open_reply(*reply);
}

int serve_worker_call(const std::function<std::string(std::string_view, std::string_view)>& handler) {
  // The signal comes when the thread that spawned us ends, and that thread waits for our reply.
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  return answer_one(STDIN_FILENO, [&](std::string_view message) {
    std::string_view protocol;
    WireReader reader(message);
    reader(protocol);
    if (protocol != kProtocol) fail(ErrorKind::kToolchain, "found {}, but the library needs {}", kProtocol, protocol);

    pid_t parent = 0;
    std::uint64_t memory_bytes = 0;
    bool has_gift = false;
    std::string_view verb;
    std::string_view request;
    reader(parent, memory_bytes, has_gift, verb, request);
    if (getppid() != parent) _exit(1);  // It died before prctl took hold.
    confine(memory_bytes, has_gift);
    return handler(verb, request);
  });
}

}  // namespace kjit
