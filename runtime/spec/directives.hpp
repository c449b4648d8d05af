#pragma once

// Reads a source's directives as the preprocessor would, past comments, literals and line continuations, in one pass.
// It evaluates nothing, so every branch of an #if counts.

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace kjit {

/// A header that an #include or a __has_include names.
struct Mention {
  std::string name;
  bool is_quoted = false;
  std::size_t start = 0;  ///< Of the opening quote or bracket.
  std::size_t end = 0;    ///< Past the closing one.
};

struct Directives {
  std::vector<Mention> headers;
  std::vector<std::string> macros;  ///< The names that follow #define.
  bool has_computed_include = false;
};

/// Reading comments also reads literals, since the two can no longer be told apart.
enum class Comments : std::uint8_t { kSkip, kRead };

Directives read_directives(std::string_view source, Comments comments = Comments::kSkip);

}  // namespace kjit
