#pragma once

#include <cstdlib>
#include <string>
#include <vector>

#include "base/files.hpp"
#include "base/strings.hpp"

namespace kjit {

/// Empty if the variable is not set.
inline std::string environment(const char* variable) {
  const char* value = std::getenv(variable);
  return value != nullptr ? value : "";
}

/// A colon-separated list.
inline std::vector<Path> split_paths(std::string_view list) {
  const std::vector<std::string_view> pieces = split(list, ":");
  return {pieces.begin(), pieces.end()};
}

inline std::vector<Path> environment_paths(const char* variable) { return split_paths(environment(variable)); }

}  // namespace kjit
