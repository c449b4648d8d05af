#pragma once

// Looking after the writable cache of a Config. All of it is safe beside running servers.

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

#include "kjit/config.hpp"
#include "kjit/export.h"

namespace kjit::cache {

struct Item {
  std::filesystem::path path;
  std::uint64_t bytes = 0;
  std::int64_t last_used = 0;  ///< Nanoseconds since 1970.
  std::string key{};
  std::string spec{};  ///< As `Spec::text` gave it.
  std::string target{};
  std::string compiler{};
  std::string damage{};  ///< What is wrong with the file; then spec, target and compiler are empty.
};

struct Removed {
  std::uint64_t files = 0;
  std::uint64_t bytes = 0;
};

/// Empty if the config names no directory and there is no home to default to.
KJIT_API std::filesystem::path directory(const Config& config);

/// Reads only each entry's description.
KJIT_API std::vector<Item> list(const Config& config);
/// Reads each entry whole, as a dispatch would.
KJIT_API std::vector<Item> verify(const Config& config);
/// Removes entries and temporaries, and nothing that kjit did not write.
KJIT_API Removed clear(const Config& config);

}  // namespace kjit::cache
