#pragma once

// The file that makes a cache directory a bundle. Entries check themselves; this tells that none is missing:
//
//   kjit bundle <format>       1 if it has no tuning records, so that earlier releases read it, and otherwise 2
//   <key>-<compiler>.kjit      a line for each entry, in order
//   <key>/<slot>.winner        in format 2, then a line for each tuning record, in order
//   checksum <the XXH3-128 of the lines above>
//
// It holds digests and no paths, so it can't lead a reader out of the bundle.

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "cache/entry.hpp"
#include "cache/record.hpp"

namespace kjit {

inline constexpr const char* kBundleListName = "kjit-bundle";
/// Nearly a million entries' worth.
inline constexpr std::uint64_t kMaxBundleListBytes = std::uint64_t{64} << 20U;

/// In each list the ids are sorted, and differ.
struct BundleList {
  std::vector<EntryId> entries;
  std::vector<RecordId> records{};
};

std::string encode_bundle_list(const BundleList& list);

/// Throws kIo, saying what is wrong, for anything but what `encode_bundle_list` gives.
BundleList decode_bundle_list(std::string_view bytes);

}  // namespace kjit
