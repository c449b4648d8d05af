#pragma once

// See faults.cpp.

#include <cstdint>

namespace kjit::testing {

/// From now on about one in `one_in` of the runtime's opens, reads, writes, locks and spawns fails, and as many of its
/// workers are killed. The seed decides which, by their order. A `one_in` of 0 ends that.
void fail_at_random(std::uint64_t seed, std::uint64_t one_in);

/// How many calls that has made fail.
std::uint64_t random_faults();

}  // namespace kjit::testing
