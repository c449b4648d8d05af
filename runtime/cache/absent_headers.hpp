#pragma once

// A host that doesn't compile needs no headers. Without them it can't work out a key, but only the key's first half,
// the family. So it looks at each build of that family, and holds it to the sources that it does have.

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "cache/store.hpp"
#include "spec/sources.hpp"

namespace kjit {

/// One description for each key of the family. It never throws for a fault.
std::vector<Description> builds_of_family(std::span<const Store> stores, std::uint64_t family);

/// The key of the one build that nothing on this host contradicts. If there are several, `doubt` says so. Builds with a
/// line table may also differ in no more than where their sources were, and then any will do.
std::optional<Digest> choose_build(std::span<const Description> builds, SourceSet& sources, bool has_line_table,
                                   std::string& doubt);

}  // namespace kjit
