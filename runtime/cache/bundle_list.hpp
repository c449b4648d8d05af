#pragma once

// The file that makes a cache directory a bundle. Entries check themselves; this tells that none is missing. Format 1:
//
//   kjit bundle 1
//   <key>-<compiler>.kjit      a line for each entry, in order
//   checksum <the XXH3-128 of the lines above>
//
// It holds digests and no paths, so it can't lead a reader out of the bundle.

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "cache/entry.hpp"

namespace kjit {

inline constexpr const char* kBundleListName = "kjit-bundle";
/// Nearly a million entries' worth.
inline constexpr std::uint64_t kMaxBundleListBytes = std::uint64_t{64} << 20U;

/// The ids must be sorted, and differ.
std::string encode_bundle_list(std::span<const EntryId> ids);

/// Throws kIo, saying what is wrong, for anything but what `encode_bundle_list` gives.
std::vector<EntryId> decode_bundle_list(std::string_view bytes);

}  // namespace kjit
