#include "base/log.hpp"

#include <spdlog/details/null_mutex.h>
#include <spdlog/logger.h>
#include <spdlog/sinks/base_sink.h>

#include <cstdio>
#include <utility>

namespace kjit {
namespace {

static_assert(static_cast<int>(LogLevel::kWarn) == spdlog::level::warn &&
              static_cast<int>(LogLevel::kOff) == spdlog::level::off);

void write_to_stderr(LogLevel level, std::string_view message) {
  const auto name = spdlog::level::to_string_view(static_cast<spdlog::level::level_enum>(level));
  const std::string line = text("kjit {}: {}\n", name, message);
  static_cast<void>(std::fwrite(line.data(), 1, line.size(), stderr));
}

/// It has no mutex: the host's sink may take locks of its own, such as Python's GIL, and a fork may come at any time.
class HostSink final : public spdlog::sinks::base_sink<spdlog::details::null_mutex> {
 public:
  explicit HostSink(LogSink host) : sink_(std::move(host)) {}

 private:
  void sink_it_(const spdlog::details::log_msg& message) override {
    sink_(static_cast<LogLevel>(message.level), {message.payload.data(), message.payload.size()});
  }
  void flush_() override {}

  LogSink sink_;
};

}  // namespace

Log::Log(LogLevel level, LogSink sink)
    : level_(level),
      logger_(std::make_shared<spdlog::logger>(
          "kjit", std::make_shared<HostSink>(sink ? std::move(sink) : LogSink(write_to_stderr)))) {
  logger_->set_level(static_cast<spdlog::level::level_enum>(level));
}

void Log::write(LogLevel level, std::string_view message) const {
  const std::string shown = printable_lines(message);
  logger_->log(static_cast<spdlog::level::level_enum>(level), spdlog::string_view_t(shown.data(), shown.size()));
}

}  // namespace kjit
