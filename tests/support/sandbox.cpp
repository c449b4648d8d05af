#include "support/sandbox.hpp"

#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <sstream>

namespace kjit::testing {

Path fake_cuda_library() { return build_directory() / "lib/libkjit_fake_cuda.so"; }

LogSink CapturedLog::sink() {
  return [this](LogLevel level, std::string_view message) {
    const std::scoped_lock lock(mutex_);
    messages_.push_back({level, std::string(message)});
  };
}

int CapturedLog::count(std::string_view words, LogLevel least) const {
  const std::scoped_lock lock(mutex_);
  return static_cast<int>(std::ranges::count_if(messages_, [&](const Message& message) {
    return message.level >= least && message.text.find(words) != std::string::npos;
  }));
}

std::string CapturedLog::text() const {
  const std::scoped_lock lock(mutex_);
  std::string lines;
  for (const Message& message : messages_) lines += message.text + "\n";
  return lines;
}

Sandbox::Sandbox()
    : config{.cache_dir = dir / "cache",
             .driver_library = fake_cuda_library(),
             .log_level = LogLevel::kDebug,
             .log_sink = log.sink()} {
  if (const char* library = std::getenv("KJIT_NVRTC_LIBRARY")) config.nvrtc_library = library;
  if (const char* roots = std::getenv("KJIT_CUDA_PATH")) {
    std::istringstream list(roots);
    for (std::string root; std::getline(list, root, ':');) config.cuda_path.emplace_back(root);
  }
}

Environment Sandbox::environment(const Environment& changes) const {
  Environment variables = changes;
  // Of two insertions with one name, the first stays.
  variables.insert({{"KJIT_CACHE_DIR", config.cache_dir}, {"KJIT_DRIVER_LIBRARY", config.driver_library}});
  for (char** variable = environ; *variable != nullptr; ++variable) {
    const std::string_view line = *variable;
    const std::string_view name = line.substr(0, line.find('='));
    const bool kept = name == "KJIT_NVRTC_LIBRARY" || name == "KJIT_CUDA_PATH" || name.starts_with("KJIT_FAKE_CUDA_");
    if (name.starts_with("KJIT_") && !kept) variables.emplace(name, std::nullopt);
  }
  return variables;
}

}  // namespace kjit::testing
