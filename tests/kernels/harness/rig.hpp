#pragma once

// What an op's test runs on: a GPU in kjit-gpu-tests, the emulator in kjit-cpu-tests.

#include <string_view>

#include "workloads/random.hpp"
#include "workloads/rig.hpp"

namespace kjit::testing {

using namespace workloads;  // With no GPU, its `rig()` ends the process with the status that ctest reports as skipped.

/// Each of the two programs defines these.
bool is_emulated();
Config layer_config();

/// Skips likewise on a GPU that has no PDL and no clusters. Tag the test [sm90].
Rig& sm90_rig();

/// Builds in parallel what a test would otherwise compile one by one.
void preload(const Template& op, std::string_view assignments);

}  // namespace kjit::testing
