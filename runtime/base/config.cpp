#include "kjit/config.hpp"

#include <algorithm>
#include <array>
#include <charconv>
#include <optional>
#include <utility>

#include "base/environment.hpp"
#include "base/format.hpp"
#include "base/home.hpp"
#include "base/strings.hpp"
#include "base/text_file.hpp"

namespace kjit {
namespace {

/// A number from 0 up, and the text after it.
std::optional<std::pair<double, std::string>> parse_quantity(std::string_view value) {
  double number = 0;
  const auto [end, error] =
      std::from_chars(value.data(), value.data() + value.size(), number, std::chars_format::fixed);
  if (error != std::errc() || !(number >= 0)) return std::nullopt;
  return std::pair(number, lowercase(trim(value.substr(static_cast<std::size_t>(end - value.data())))));
}

std::optional<std::chrono::milliseconds> parse_seconds(std::string_view value) {
  constexpr double kMostSeconds = 1e6;
  const auto quantity = parse_quantity(value);
  if (!quantity || quantity->first > kMostSeconds) return std::nullopt;
  if (!quantity->second.empty() && quantity->second != "s") return std::nullopt;
  return std::chrono::ceil<std::chrono::milliseconds>(std::chrono::duration<double>(quantity->first));
}

std::optional<std::uint64_t> parse_bytes(std::string_view value) {
  constexpr double kMostBytes = 0x1p62;
  const auto quantity = parse_quantity(value);
  if (!quantity) return std::nullopt;
  double bytes = quantity->first;
  for (const std::string prefix : {"", "k", "m", "g", "t"}) {
    for (const char* suffix : {"", "b", "i", "ib"}) {
      if (quantity->second == prefix + suffix && bytes < kMostBytes) return static_cast<std::uint64_t>(bytes);
    }
    bytes *= 1024;
  }
  return std::nullopt;
}

std::optional<std::size_t> parse_count(std::string_view value) {
  const std::optional<std::int64_t> count = parse_integer(value);
  return count && *count >= 0 ? std::optional(static_cast<std::size_t>(*count)) : std::nullopt;
}

/// A .env file, a Dockerfile or a systemd unit passes on a path's ~ as it was written.
Path to_path(const char* variable, const Path& written) {
  try {
    return expand_home(written);
  } catch (const Error& error) {
    fail(error.kind(), "{}: {}", variable, error.what());
  }
}

std::optional<LogLevel> parse_level(std::string_view value) {
  constexpr std::array<std::pair<std::string_view, LogLevel>, 9> kLevels{{{"trace", LogLevel::kTrace},
                                                                          {"debug", LogLevel::kDebug},
                                                                          {"info", LogLevel::kInfo},
                                                                          {"warn", LogLevel::kWarn},
                                                                          {"warning", LogLevel::kWarn},
                                                                          {"err", LogLevel::kError},
                                                                          {"error", LogLevel::kError},
                                                                          {"critical", LogLevel::kCritical},
                                                                          {"off", LogLevel::kOff}}};
  for (const auto& [name, level] : kLevels) {
    if (name == lowercase(value)) return level;
  }
  return std::nullopt;
}

}  // namespace

Config Config::from_environment() { return from_variables(environment); }

Config Config::from_variables(const std::function<std::string(const char* name)>& lookup) {
  constexpr std::string_view kSwitch = "0 or 1";
  constexpr std::string_view kSeconds = "a number of seconds, such as 30 or 0.5";
  constexpr std::string_view kSize = "a size, such as 512M or 2G";

  const auto fill = [&](auto& field, const char* variable, auto parse, std::string_view expected) {
    const std::string value(trim(lookup(variable)));
    if (value.empty()) return;
    const auto parsed = parse(value);
    if (!parsed) fail(ErrorKind::kInvalidArgument, "{}={}: expected {}", variable, excerpt(value), expected);
    field = *parsed;
  };
  const auto path = [&](const char* variable) { return to_path(variable, lookup(variable)); };
  const auto paths = [&](const char* variable) {
    std::vector<Path> list = split_paths(lookup(variable));
    for (Path& item : list) item = to_path(variable, item);
    return list;
  };

  Config config;
  config.cache_dir = path("KJIT_CACHE_DIR");
  config.cache_read_dirs = paths("KJIT_CACHE_READ_DIRS");
  fill(config.cache_max_size, "KJIT_CACHE_MAX_SIZE", parse_bytes, kSize);
  fill(config.lock_timeout, "KJIT_LOCK_TIMEOUT", parse_seconds, kSeconds);
  fill(config.no_compile, "KJIT_NO_COMPILE", parse_boolean, kSwitch);
  config.record = path("KJIT_RECORD");
  fill(config.compile_timeout, "KJIT_COMPILE_TIMEOUT", parse_seconds, kSeconds);
  fill(config.compile_memory, "KJIT_COMPILE_MEMORY", parse_bytes, kSize);
  fill(config.jobs, "KJIT_JOBS", parse_count, "a whole number of compiles, such as 4");
  fill(config.in_process, "KJIT_IN_PROCESS", parse_boolean, kSwitch);
  config.worker = path("KJIT_WORKER");
  config.nvrtc_library = path("KJIT_NVRTC_LIBRARY");
  config.driver_library = path("KJIT_DRIVER_LIBRARY");
  config.cuda_path = paths("KJIT_CUDA_PATH");
  config.kernel_path = paths("KJIT_KERNEL_PATH");
  fill(config.line_info, "KJIT_LINE_INFO", parse_boolean, kSwitch);
  fill(config.pch_max_size, "KJIT_PCH_MAX_SIZE", parse_bytes, kSize);
  config.remote_cache = std::string(trim(lookup("KJIT_REMOTE_CACHE")));
  fill(config.remote_timeout, "KJIT_REMOTE_TIMEOUT", parse_seconds, kSeconds);
  config.remote_key_file = path("KJIT_REMOTE_KEY_FILE");
  fill(config.remote_read_only, "KJIT_REMOTE_READ_ONLY", parse_boolean, kSwitch);
  fill(config.pdl, "KJIT_PDL", parse_boolean, kSwitch);
  fill(config.clusters, "KJIT_CLUSTERS", parse_boolean, kSwitch);
  fill(config.log_level, "KJIT_LOG", parse_level, "trace, debug, info, warn, error, critical or off");
  return config;
}

}  // namespace kjit
