#pragma once

#include <fmt/format.h>

#include <filesystem>
#include <string>
#include <string_view>

#include "base/printable.hpp"
#include "kjit/error.hpp"

/// A path prints for a message: bare, and with a ? for each control character. To build a path, use `native()`.
template <>
struct fmt::formatter<std::filesystem::path> : fmt::formatter<fmt::string_view> {
  format_context::iterator format(const std::filesystem::path& path, format_context& context) const;
};

namespace kjit {

std::string format_packed(fmt::string_view pattern, fmt::format_args args);

template <class... Args>
std::string text(fmt::format_string<const Args&...> pattern, const Args&... args) {
  return format_packed(pattern, fmt::make_format_args(args...));
}

[[noreturn]] void fail_packed(ErrorKind kind, fmt::string_view pattern, fmt::format_args args);

/// The message keeps no control character but line ends and tabs. Pass a user's text through `excerpt` to lose those.
template <class... Args>
[[noreturn, gnu::cold]] void fail(ErrorKind kind, fmt::format_string<const Args&...> pattern, const Args&... args) {
  fail_packed(kind, pattern, fmt::make_format_args(args...));
}

/// Throws kIo: "cannot <action> <path>: <errno's text>".
[[noreturn]] void fail_errno(std::string_view action, const std::filesystem::path& path);

}  // namespace kjit
