#pragma once

// A name, value or path may hold anything. Shown as it is, it could drive the reader's terminal or forge a line of a
// log.

#include <cstddef>
#include <string>
#include <string_view>

namespace kjit {

/// The size of the control character that the text starts with, or 0. Those from U+0080 to U+009F take two bytes.
inline std::size_t control_at(std::string_view text) {
  const auto byte = [&](std::size_t at) { return static_cast<unsigned char>(text[at]); };
  if (text.size() > 1 && byte(0) == 0xC2 && byte(1) >= 0x80 && byte(1) < 0xA0) return 2;
  return !text.empty() && (byte(0) < ' ' || byte(0) == 0x7F) ? 1 : 0;
}

/// With a ? for each control character but those to keep.
inline std::string printable(std::string_view text, std::string_view keep = "") {
  std::string shown;
  shown.reserve(text.size());
  while (!text.empty()) {
    const std::size_t control = keep.find(text.front()) == std::string_view::npos ? control_at(text) : 0;
    shown += control > 0 ? '?' : text.front();
    text.remove_prefix(control > 0 ? control : 1);
  }
  return shown;
}

/// For a message that may have several lines, such as a compiler's log.
inline std::string printable_lines(std::string_view text) { return printable(text, "\n\t"); }

}  // namespace kjit
