#pragma once

// Reads a source's directives as the preprocessor would, past comments, literals and line continuations, in one pass.
// It expands no macro, so every branch of an #if counts, except those that NVRTC can never take: `#if 0`, and host code
// under `#ifndef __CUDACC_RTC__`.

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "spec/standard_headers.hpp"

namespace kjit {

/// A header that an #include or a __has_include names.
struct Mention {
  std::string name;
  bool is_quoted = false;
  bool is_probe = false;  ///< In a __has_include.
  std::size_t start = 0;  ///< Of the opening quote or bracket.
  std::size_t end = 0;    ///< Past the closing one.
};

/// `#include MACRO` or `#include MACRO(argument)`.
struct ComputedInclude {
  std::string macro;
  std::string argument;
};

/// A macro that could stand for a header's name or a part of one: `#define STD(header) <cuda/std/header>`, or
/// `#define ROOT thrust/system`.
struct HeaderMacro {
  std::string name;
  std::string parameter;  ///< Empty if it has none.
  std::string body;       ///< With its quotes or brackets.
};

struct Directives {
  std::vector<Mention> headers;
  std::vector<std::string> macros;  ///< The names that follow #define.
  std::vector<ComputedInclude> computed_includes;
  std::vector<HeaderMacro> header_macros;
  ImplicitHeaders implicit_used;      ///< Those with a name that the code uses.
  ImplicitHeaders implicit_declared;  ///< Those with a name that the code declares itself.
};

enum class Scan : std::uint8_t {
  kLineStarts,  ///< Much faster, for text whose directives start their lines and are all live, with no __has_include.
  kDirectives,
  kWords,       ///< Also fills `implicit_used` and `implicit_declared`, which is slower.
  kEverything,  ///< Finds directives in comments, literals and dead branches too.
};

Directives read_directives(std::string_view source, Scan scan = Scan::kDirectives);

}  // namespace kjit
