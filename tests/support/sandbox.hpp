#pragma once

#include <mutex>
#include <string>
#include <string_view>
#include <vector>

#include "kjit/config.hpp"
#include "support/scratch.hpp"

namespace kjit::testing {

/// The stand-in for libcuda; see fake_cuda/fake_cuda.h.
Path fake_cuda_library();

/// Keeps what a runtime logs, from any thread.
class CapturedLog {
 public:
  /// The log must outlive it.
  LogSink sink();

  /// How many messages of this level or above hold these words.
  int count(std::string_view words = "", LogLevel least = LogLevel::kWarn) const;
  /// Every message, a line each.
  std::string text() const;

 private:
  struct Message {
    LogLevel level;
    std::string text;
  };

  mutable std::mutex mutex_;
  std::vector<Message> messages_;
};

/// A host of a test's own: an empty cache, the stand-in driver, a captured log, and of the user's settings only those
/// that say where NVRTC is.
struct Sandbox {
  Sandbox();

  /// The same for a child process.
  Environment environment(const Environment& changes = {}) const;

  TempDir dir;
  CapturedLog log;
  Config config;  ///< Its cache is `dir / "cache"`, which doesn't exist yet.
};

}  // namespace kjit::testing
