#pragma once

#include <memory>
#include <string_view>

#include "base/format.hpp"
#include "kjit/config.hpp"

namespace spdlog {
class logger;  // NOLINT(readability-identifier-naming)
}

namespace kjit {

/// A spdlog logger of the runtime's own, outside spdlog's global registry.
class Log {
 public:
  Log(LogLevel level, LogSink sink);

  bool enabled(LogLevel level) const { return level >= level_; }

  template <class... Args>
  void operator()(LogLevel level, fmt::format_string<const Args&...> pattern, const Args&... args) const {
    if (enabled(level)) write(level, text(pattern, args...));
  }

 private:
  void write(LogLevel level, std::string_view message) const;

  LogLevel level_;
  std::shared_ptr<spdlog::logger> logger_;
};

}  // namespace kjit
