#pragma once

// For the files that people write.

#include <string>
#include <string_view>

#include "base/files.hpp"
#include "base/format.hpp"
#include "base/strings.hpp"

namespace kjit {

/// The text without its byte order mark. Throws, naming the file, unless it can be UTF-8.
inline std::string_view as_text(std::string_view bytes, const Path& file) {
  if (bytes.starts_with("\xFF\xFE") || bytes.starts_with("\xFE\xFF")) {
    fail(ErrorKind::kInvalidArgument, "{} is UTF-16 or UTF-32; save it as UTF-8", file);
  }
  if (bytes.find('\0') != std::string_view::npos) {
    fail(ErrorKind::kInvalidArgument, "{} holds a NUL byte, so it is UTF-16 or not text; save it as UTF-8", file);
  }
  return without_bom(bytes);
}

/// A piece of input, fit for a message: on one line, and not too long.
inline std::string excerpt(std::string_view input, std::size_t most = 60) {
  return printable(input.substr(0, most)) + (input.size() > most ? "..." : "");
}

}  // namespace kjit
