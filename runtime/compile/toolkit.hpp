#pragma once

// Finds NVRTC and the toolkit's headers without loading anything.

#include <functional>
#include <optional>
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

/// The major version in the name of a libnvrtc, or of the file that it links to.
std::optional<int> major_of_nvrtc(const Path& library);

class Toolkit {
 public:
  /// As cuDriverGetVersion gives it, or nothing without a driver.
  using DriverVersion = std::function<std::optional<int>()>;

  /// Reads the environment, and touches no file yet.
  explicit Toolkit(const Config& config);

  /// The first whose cubins the driver can load, or else the first. It asks for the driver's version only where there
  /// is a choice. Throws kToolchain, saying where it looked.
  NvrtcFile find_nvrtc(const DriverVersion& driver_version = {}) const;

  /// The folders that exist, best first: those of `cuda_path`, then those beside NVRTC, then the system's. Last come
  /// those that were installed with an NVRTC of another major version.
  std::vector<Path> include_dirs(const Path& nvrtc) const;

 private:
  std::vector<Path> library_dirs() const;

  Path exact_library_;
  std::vector<Path> preferred_roots_;
  std::vector<Path> system_roots_;
  std::vector<Path> loader_dirs_;
};

}  // namespace kjit
