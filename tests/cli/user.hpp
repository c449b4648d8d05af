#pragma once

#include <nlohmann/json.hpp>
#include <string>
#include <vector>

#include "support/catch.hpp"
#include "support/process.hpp"
#include "support/sandbox.hpp"

namespace kjit::testing {

using Json = nlohmann::json;

/// Somebody at a shell, with an empty cache and a stand-in driver that shows one sm_90 GPU.
class User {
 public:
  /// Runs `kjit <arguments>` through sh, so the line may hold quotes and redirections.
  Finished kjit(const std::string& arguments) const;
  /// Adds --json, requires the exit status, and parses all of stdout.
  Json json(const std::string& arguments, int status = 0) const;

  void set(const std::string& variable, const std::string& value) { variables_[variable] = value; }
  void remove_driver() { set("KJIT_DRIVER_LIBRARY", home() / "no-libcuda.so"); }
  void remove_nvrtc() { set("KJIT_NVRTC_LIBRARY", home() / "no-libnvrtc.so"); }

  /// Also the working directory.
  const Path& home() const { return sandbox_.dir.path(); }
  const Path& cache() const { return sandbox_.config.cache_dir; }
  /// The files in the cache that hold a cubin.
  std::vector<Path> entries() const;

 private:
  Sandbox sandbox_;
  Environment variables_;
};

/// The first element of an array with that member. Fails the test if there is none.
Json element_with(const Json& array, const std::string& key, const std::string& value);

/// For CHECK_THAT on a JSON string.
inline std::string text_of(const Json& string) { return string.get<std::string>(); }

}  // namespace kjit::testing
