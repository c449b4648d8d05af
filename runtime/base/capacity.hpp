#pragma once

#include <cstddef>
#include <cstdint>

#include "base/files.hpp"

namespace kjit {

/// The memory that one compile is reckoned to need. A built-in kernel takes well under half of it.
inline constexpr std::uint64_t kBytesPerCompile = std::uint64_t{512} << 20U;

/// The cores that this thread may run on.
std::size_t usable_cores();

/// How many compiles fit at once, from 1 to `cores`: one for each CPU in the quotas of this process's cgroups, v1 or
/// v2, and for each `kBytesPerCompile` left under their memory limits. /proc and /sys are looked for under `root`.
std::size_t compiles_that_fit(std::size_t cores, const Path& root = "/");

/// The bytes left under those memory limits, which is a huge number where there are none.
std::uint64_t memory_left(const Path& root = "/");

}  // namespace kjit
