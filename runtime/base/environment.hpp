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
inline std::vector<Path> environment_paths(const char* variable) {
  const std::string value = environment(variable);
  const std::vector<std::string_view> pieces = split(value, ":");
  return {pieces.begin(), pieces.end()};
}

}  // namespace kjit
