#pragma once

#include <span>
#include <string_view>

namespace kjit {

struct EmbeddedFile {
  std::string_view name;  ///< Relative to kernels/.
  std::string_view text;
};

/// The files of kernels/. The build generates this function.
std::span<const EmbeddedFile> embedded_kernels();

}  // namespace kjit
