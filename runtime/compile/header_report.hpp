#pragma once

// NVRTC's log names a header but not its folder, and headers from another release of CUDA fail in ways that hide it.

#include <string>
#include <string_view>

#include "base/files.hpp"
#include "spec/recipe.hpp"

namespace kjit {

/// A folder of headers, and the release of CUDA that they belong to.
class HeaderFolder {
 public:
  explicit HeaderFolder(Path path);

  /// Whether they belong to another major version than this NVRTC.
  bool is_foreign_to(const Path& nvrtc) const;
  /// "/usr/local/cuda/include (CUDA 13.0)".
  std::string text() const;

 private:
  Path path_;
  int version_ = 0;  ///< As CUDA_VERSION, or 0 if the folder doesn't say.
};

inline constexpr std::string_view kForeignHeadersFix =
    "install the headers of NVRTC's own release, and name the folder above their include/ in KJIT_CUDA_PATH";

/// Lines to follow a compile error: what to change in code that was written for nvcc, where the headers came from and,
/// if the log says that one is missing, where the toolkit's were looked for. Empty if none applies.
std::string explain_headers(const Recipe& recipe, const SearchPath& search, const Path& nvrtc, std::string_view log);

}  // namespace kjit
