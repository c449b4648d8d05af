#pragma once

// A bundle is a cache directory with no lock file, and with a list of its entries: see bundle_list.hpp.

#include <set>
#include <span>

#include "cache/store.hpp"
#include "kjit/cache.hpp"

namespace kjit {

/// Writes the entries that have one of the keys and one of the options' targets, from every compiler. No keys, or no
/// targets, means all. Each comes from the first store that has it whole. The tuning records of those entries go with
/// them.
cache::Tally write_bundle(std::span<const Store> stores, const Path& destination, const std::set<Digest>& keys,
                          const cache::ExportOptions& options);

}  // namespace kjit
