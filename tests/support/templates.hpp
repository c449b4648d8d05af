#pragma once

// Small templates for the runtime's tests.

#include <string>

#include "kjit/template.hpp"

namespace kjit::testing {

/// Its kernel takes an `int*`. Each value is a key of its own.
inline Declaration fill_declaration() {
  return {.name = "fill",
          .source = "template <int kValue> __global__ void fill(int* out) { *out = kValue; }",
          .entries = {"fill<{value}>"},
          .params = {integer("value").range(0, 1000)}};
}

/// One with no parameters, whose entry point is `kernel`.
inline Declaration plain_declaration(std::string source) {
  return {.name = "plain", .source = std::move(source), .entries = {"kernel"}};
}

/// Defines TIMES_0 as the text, and each TIMES_n, up to 40, as two of the one before.
inline std::string doubling_macros(const std::string& text) {
  std::string source = "#define TIMES_0 " + text + "\n";
  for (int n = 1; n <= 40; ++n) {
    const std::string half = " TIMES_" + std::to_string(n - 1);
    source.append("#define TIMES_").append(std::to_string(n)).append(half).append(half).append("\n");
  }
  return source;
}

/// Keeps NVRTC's front end busy for years, in little memory.
inline Declaration endless_declaration() {
  return plain_declaration("constexpr bool spin() { for (int i = 0; i < 20000; ++i) {} return true; }\n" +
                           doubling_macros("static_assert(spin());") + "TIMES_40\n__global__ void kernel() {}");
}

}  // namespace kjit::testing
