#pragma once

// Finds NVRTC and the toolkit's headers without loading anything.

#include <string>
#include <vector>

#include "base/digest.hpp"
#include "base/files.hpp"
#include "kjit/config.hpp"

namespace kjit {

struct NvrtcFile {
  Path path;
  /// From its GNU build-id, which unlike nvrtcVersion tells patch releases apart.
  Digest identity;
};

class Toolkit {
 public:
  /// Reads the environment, and touches no file yet.
  explicit Toolkit(const Config& config);

  /// Throws kToolchain, saying where it looked.
  NvrtcFile find_nvrtc() const;

  /// The folders that exist, best first: those of `cuda_path`, then those beside NVRTC, then the system's.
  std::vector<Path> include_dirs(const Path& nvrtc) const;

 private:
  Path exact_library_;
  std::vector<Path> preferred_roots_;
  std::vector<Path> system_roots_;
  std::vector<Path> loader_dirs_;
};

}  // namespace kjit
