#pragma once

// One call into a short-lived child process: a request goes in, and a reply or an Error comes back. The two talk over
// a socket on the child's standard input.

#include <chrono>
#include <cstdint>
#include <functional>
#include <string>
#include <string_view>

#include "base/files.hpp"

namespace kjit {

struct WorkerProgram {
  Path path;
  std::chrono::milliseconds timeout{};
  std::uint64_t memory_bytes = 0;  ///< 0 for no cap.

  /// "8192 MiB (KJIT_COMPILE_MEMORY)".
  std::string memory_limit() const;
  [[noreturn]] void fail_timed_out() const;
};

/// Where a worker finds the descriptor that its caller gave it.
inline constexpr int kGiftDescriptor = 3;

/// The worker beside this library, or empty.
Path find_worker();

/// Rethrows what the child's handler threw. Throws kCompile if the child crashed or ran out of time, and kIo if it was
/// stopped from outside. The child is gone when this returns or throws, so cancelling the wait ends it.
std::string call_worker(const WorkerProgram& program, std::string_view verb, std::string_view request,
                        const Fd& gift = Fd());

/// The child's side. Returns the exit status.
int serve_worker_call(const std::function<std::string(std::string_view verb, std::string_view request)>& handler);

}  // namespace kjit
