#pragma once

// Removing files from a store. Readers hold an entry open or miss it, and no folder is ever removed, so none of this
// needs anybody else to stop.

#include <cstdint>
#include <string>

#include "cache/store.hpp"
#include "kjit/cache.hpp"

namespace kjit {

/// What is left after a write takes the cache past its cap. The slack is what spreads one scan over many writes.
inline std::uint64_t low_water(std::uint64_t cap) { return cap - cap / 10; }

/// Says that entries of this total size can't count on staying in the cache, and what would keep them.
std::string too_big_for_cap(std::uint64_t bytes, std::uint64_t cap);

/// Records an entry that was just saved, and evicts if the cache is now past the cap. A cap of 0 is none.
void admit(const Store& store, const Description& saved, std::uint64_t bytes, std::uint64_t cap);

/// Removes abandoned temporaries, and the least recently used entries until the rest fit the cap.
cache::Tally collect_garbage(const Store& store, std::uint64_t cap);

/// Removes the entries, the shelves' files and the abandoned temporaries. A fresh temporary is about to be renamed by
/// its writer.
cache::Tally remove_everything(const Store& store);

}  // namespace kjit
