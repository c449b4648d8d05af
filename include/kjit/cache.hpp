#pragma once

// Looking after the writable cache of a Config. All of it is safe beside running servers.

#include <cstdint>
#include <filesystem>
#include <functional>
#include <string>
#include <vector>

#include "kjit/config.hpp"
#include "kjit/export.h"
#include "kjit/target.hpp"
#include "kjit/template.hpp"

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

/// The record of a tuning's winner.
struct Winner {
  std::filesystem::path path;
  std::string key{};  ///< Of the spec that was tuned.
  std::string gpu{};
  std::string bucket{};  ///< Such as "rows=4096".
  std::string spec{};
  double microseconds = 0;
  std::string damage{};  ///< What is wrong with the file; then only the path and the key are set.
};

/// A tuning record counts as one more file.
struct Tally {
  std::uint64_t files = 0;
  std::uint64_t bytes = 0;
};

struct ExportOptions {
  std::vector<Spec> specs{};      ///< Empty means every entry.
  std::vector<Target> targets{};  ///< Empty means the local GPUs if there are specs, and otherwise every target.
  /// Asked before each entry. Once it returns true, the export removes what it has written and throws kIo.
  std::function<bool()> interrupted{};
};

struct Imported {
  Tally added{};
  std::uint64_t present = 0;  ///< Entries that the cache already had.
};

/// Empty if the config names no directory and there is no home to default to.
KJIT_API std::filesystem::path directory(const Config& config);

/// Reads only each entry's description.
KJIT_API std::vector<Item> list(const Config& config);
/// Reads each entry whole, as a dispatch would.
KJIT_API std::vector<Item> verify(const Config& config);
/// Reads each tuning record whole.
KJIT_API std::vector<Winner> winners(const Config& config);
/// Removes entries, tuning records and abandoned temporaries, and nothing that kjit did not write.
KJIT_API Tally clear(const Config& config);
/// Removes abandoned temporaries, and the least recently used entries until the rest fit `cache_max_size`.
KJIT_API Tally gc(const Config& config);

/// Copies verified entries of the cache and its read-only layers into a new or empty folder, which can be such a layer
/// itself. The entries appear together or not at all. Nothing is compiled: a spec or a target that is not cached throws
/// kNotCached.
KJIT_API Tally export_bundle(const Config& config, const std::filesystem::path& destination,
                             const ExportOptions& options = {});
/// Adds a bundle's entries to the cache, once all of them are known to be there and whole. Follows no link inside it.
KJIT_API Imported import_bundle(const Config& config, const std::filesystem::path& bundle);

}  // namespace kjit::cache
