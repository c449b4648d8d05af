#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace kjit {

inline constexpr std::string_view kSpaces = " \t\r\n\f\v";

std::string_view trim(std::string_view text);
std::string_view without_bom(std::string_view text);
std::string lowercase(std::string_view text);

// <cctype> would follow the host's locale.
constexpr bool is_digit(char c) { return c >= '0' && c <= '9'; }
constexpr bool is_word_character(char c) {
  return c == '_' || is_digit(c) || (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z');
}
bool is_identifier(std::string_view text);

/// The pieces between any of the separators, without the empty ones.
std::vector<std::string_view> split(std::string_view text, std::string_view separators);

/// Decimal, and nothing else.
std::optional<std::int64_t> parse_integer(std::string_view text);
/// 1, true, yes or on; 0, false, no or off; in any case.
std::optional<bool> parse_boolean(std::string_view text);

/// "a, b, c", or with `last` "a, b or c".
template <class Range, class Show>
std::string join(const Range& items, Show show, std::string_view last = ", ") {
  std::string joined;
  std::size_t index = 0;
  for (const auto& item : items) {
    if (index > 0) joined += index + 1 == std::size(items) ? last : ", ";
    joined += show(item);
    ++index;
  }
  return joined;
}

}  // namespace kjit
