#pragma once

#include <functional>

#include "kernels/harness/rig.hpp"
#include "workloads/arena.hpp"

namespace kjit::testing {

/// Uploads the arena through a kernel that lets its PDL successor start at once and writes only milliseconds later, and
/// launches `consumer` straight after it. What the device held before is the stale data, so it must be valid input.
///
/// Launch the consumer once beforehand: a first launch may wait for running kernels, which would hide a missing wait.
void after_late_upload(const Arena& arena, bool in_graph, const std::function<void()>& consumer);

}  // namespace kjit::testing
