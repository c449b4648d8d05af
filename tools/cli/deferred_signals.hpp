#pragma once

#include <array>
#include <csignal>

namespace kjit::cli {

/// Puts off the first SIGINT, SIGTERM or SIGHUP until the end of the scope, so that a command can tidy up. A second
/// of the same kind ends the process at once.
class DeferredSignals {
 public:
  DeferredSignals() {
    struct sigaction defer{};
    defer.sa_handler = [](int number) { pending = number; };
    defer.sa_flags = static_cast<int>(SA_RESETHAND | SA_RESTART);
    for (Saved& saved : saved_) {
      sigaction(saved.number, nullptr, &saved.action);
      if (saved.action.sa_handler != SIG_IGN) sigaction(saved.number, &defer, nullptr);
    }
  }
  DeferredSignals(const DeferredSignals&) = delete;
  DeferredSignals& operator=(const DeferredSignals&) = delete;
  ~DeferredSignals() {
    for (const Saved& saved : saved_) sigaction(saved.number, &saved.action, nullptr);
    if (is_pending()) static_cast<void>(std::raise(pending));
  }

  static bool is_pending() { return pending != 0; }

 private:
  struct Saved {
    int number = 0;
    struct sigaction action{};
  };

  static inline volatile std::sig_atomic_t pending = 0;
  std::array<Saved, 3> saved_{{{SIGINT}, {SIGTERM}, {SIGHUP}}};
};

}  // namespace kjit::cli
