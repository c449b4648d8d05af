#pragma once

// A worker that stays, and answers each call in a fork of itself. So every call starts from the same memory at the same
// addresses, and can still crash, time out or be cancelled without harm to the others.
//
// The worker ends with its ForkServer, with the host, or once it has been idle for a while; its forks end with it.

#include <atomic>
#include <chrono>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <thread>

#include "base/files.hpp"
#include "base/worker_process.hpp"

namespace kjit {

class ForkServer {
 public:
  /// Starts a worker, whose handler for this verb must call `serve_forks`.
  ForkServer(WorkerProgram program, std::string_view verb, std::string request);
  ForkServer(const ForkServer&) = delete;
  ForkServer& operator=(const ForkServer&) = delete;
  /// Waits until the worker is gone.
  ~ForkServer();

  bool has_ended() const { return has_ended_; }

  /// As `call_worker`, from any number of threads. Empty if the fork crashed or the worker has ended.
  std::optional<std::string> call(std::string_view request) const;

 private:
  WorkerProgram program_;
  Fd door_;  ///< Each call sends its own socket through this one.
  std::atomic<bool> is_dismissed_{false};
  std::atomic<bool> has_ended_{false};
  /// Linux kills a worker when the thread that started it ends, so that has to be one which lasts. It also reaps it.
  std::thread parent_;
};

/// The worker's side. Returns when the host dismisses it, or has made no call for so long.
void serve_forks(std::chrono::milliseconds idle_limit, const std::function<std::string(std::string_view)>& handler);

}  // namespace kjit
