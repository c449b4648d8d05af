// kjit-test-host SCENARIO: a program that embeds kjit, for the tests that need a process to race, signal or end.
// It takes its settings from the environment, and prints what it saw.

#include <linux/capability.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <csignal>
#include <cstdlib>
#include <iostream>
#include <map>
#include <thread>

#include "kjit/runtime.hpp"
#include "support/process.hpp"
#include "support/templates.hpp"

namespace kjit::testing {
namespace {

/// Destroyed by exit(), as a server's global would be.
Runtime& runtime() {
  static Runtime global;
  return global;
}

const Template& fill() {
  static const Template& added = runtime().add(fill_declaration());
  return added;
}

void say(const std::string& line) { std::cout << line << '\n' << std::flush; }

void wait_for_signal(const std::atomic<bool>& received) {
  if (!eventually([&] { return received.load(); })) throw std::runtime_error("no signal came");
}

const std::atomic<bool>& catch_signal(int number) {
  static std::atomic<bool> received;
  static_cast<void>(std::signal(number, [](int) { received = true; }));
  return received;
}

void dispatch() {
  runtime().kernel(fill()(1)).launch({}, nullptr);
  const Stats stats = runtime().stats();
  say("compiles=" + std::to_string(stats.compiles) + " disk_hits=" + std::to_string(stats.disk_hits));
}

/// Root gives up its right to write where a file's mode forbids it. Other users never had that right.
void dispatch_unprivileged() {
  __user_cap_header_struct header{.version = _LINUX_CAPABILITY_VERSION_3, .pid = 0};
  std::array<__user_cap_data_struct, 2> sets{};
  syscall(SYS_capget, &header, sets.data());
  sets[0].effective &= ~(1U << CAP_DAC_OVERRIDE | 1U << CAP_FOWNER);
  if (syscall(SYS_capset, &header, sets.data()) != 0) throw std::runtime_error("cannot drop capabilities");
  dispatch();
}

void dispatch_in_child() {
  const pid_t child = fork();
  if (child == 0) {
    dispatch();
    _exit(0);
  }
  int status = -1;
  waitpid(child, &status, 0);
  say("child=" + std::to_string(status));
}

void fork_after_prewarm() {
  if (!runtime().can_use(fill()(2))) throw std::runtime_error("can_use said no");
  runtime().prewarm(std::array{fill()(1)});
  runtime().diagnose();
  dispatch_in_child();
}

/// The child wants the key that a thread of its parent is compiling.
void fork_during_compile() {
  const std::atomic<bool>& received = catch_signal(SIGUSR1);
  const Spec spec = fill()(1);
  const std::jthread compiling([&] { static_cast<void>(runtime().can_use(spec, Target{90})); });
  wait_for_signal(received);
  dispatch_in_child();
}

/// The child, like a data loader, just lives on.
void fork_idler_during_compile() {
  const std::atomic<bool>& received = catch_signal(SIGUSR1);
  const Spec spec = fill()(1);
  const std::jthread compiling([&] { static_cast<void>(runtime().can_use(spec, Target{90})); });
  wait_for_signal(received);
  const pid_t child = fork();
  if (child == 0) {
    std::this_thread::sleep_for(2 * kPatience);
    _exit(0);
  }
  say(std::to_string(child));
}

/// A thread of the parent has the queue's one turn.
void fork_with_full_queue() {
  const std::atomic<bool>& received = catch_signal(SIGUSR1);
  const Spec endless = runtime().add(endless_declaration())();
  std::thread([endless] { say(runtime().can_use(endless, Target{90}).reason()); }).detach();
  wait_for_signal(received);
  const pid_t child = fork();
  if (child == 0) std::exit(eventually([] { return runtime().try_kernel(fill()(1)).has_value(); }) ? 0 : 1);
  int status = -1;
  waitpid(child, &status, 0);
  say("child=" + std::to_string(status));
}

void fork_after_launch() {
  dispatch();
  if (fork() == 0) {
    try {
      dispatch();
    } catch (const Error& error) {
      say(error.what());
    }
    _exit(0);
  }
  wait(nullptr);
}

void exit_during_background_build() {
  const std::atomic<bool>& received = catch_signal(SIGUSR1);
  runtime().try_kernel(runtime().add(endless_declaration())());
  wait_for_signal(received);
}

/// Like a server, it leads a process group, and shuts down gracefully at SIGTERM.
void serve_until_sigterm() {
  setpgid(0, 0);
  const std::atomic<bool>& received = catch_signal(SIGTERM);
  const Spec endless = runtime().add(endless_declaration())();
  std::thread([endless] { say(runtime().can_use(endless, Target{90}).reason()); }).detach();
  wait_for_signal(received);
  dispatch();
  say("shut down gracefully");
}

void ignore_sigchld() {
  static_cast<void>(std::signal(SIGCHLD, SIG_IGN));
  dispatch();
}

void close_standard_input() {
  close(STDIN_FILENO);
  dispatch();
}

/// The handlers, the signal mask and the limits, as numbers.
std::vector<std::uintptr_t> process_state() {
  std::vector<std::uintptr_t> state;
  sigset_t blocked;
  pthread_sigmask(SIG_BLOCK, nullptr, &blocked);
  for (int number = 1; number < SIGSYS; ++number) {
    struct sigaction action{};
    sigaction(number, nullptr, &action);
    state.push_back(reinterpret_cast<std::uintptr_t>(action.sa_handler));
    state.push_back(static_cast<std::uintptr_t>(sigismember(&blocked, number)));
  }
  for (const auto resource : {RLIMIT_STACK, RLIMIT_DATA, RLIMIT_AS, RLIMIT_CORE, RLIMIT_NOFILE}) {
    rlimit limit{};
    getrlimit(resource, &limit);
    state.insert(state.end(), {limit.rlim_cur, limit.rlim_max});
  }
  return state;
}

void compare_process_state() {
  catch_signal(SIGTERM);
  catch_signal(SIGINT);
  const std::vector<std::uintptr_t> before = process_state();
  dispatch();
  say(process_state() == before ? "unchanged" : "changed");
}

void report_nvrtc() {
  dispatch();
  say(read_file("/proc/self/maps").find("libnvrtc") != std::string::npos ? "NVRTC is loaded" : "NVRTC is not loaded");
}

}  // namespace
}  // namespace kjit::testing

int main(int argc, char** argv) try {
  using namespace kjit::testing;
  const std::map<std::string, void (*)()> scenarios{{"dispatch", dispatch},
                                                    {"dispatch-unprivileged", dispatch_unprivileged},
                                                    {"fork-after-prewarm", fork_after_prewarm},
                                                    {"fork-during-compile", fork_during_compile},
                                                    {"fork-idler-during-compile", fork_idler_during_compile},
                                                    {"fork-with-full-queue", fork_with_full_queue},
                                                    {"fork-after-launch", fork_after_launch},
                                                    {"exit-during-background-build", exit_during_background_build},
                                                    {"serve-until-sigterm", serve_until_sigterm},
                                                    {"ignore-sigchld", ignore_sigchld},
                                                    {"close-standard-input", close_standard_input},
                                                    {"compare-process-state", compare_process_state},
                                                    {"report-nvrtc", report_nvrtc}};
  scenarios.at(argc == 2 ? argv[1] : "")();
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
