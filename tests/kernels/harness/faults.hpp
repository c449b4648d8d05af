#pragma once

#include <cstddef>
#include <functional>
#include <string>
#include <vector>

#include "kernels/harness/rig.hpp"
#include "workloads/arena.hpp"

namespace kjit::testing {

struct Ending {
  int status = 0;      ///< As from waitpid.
  std::string output;  ///< stdout and stderr.
};

/// Runs `body(0)` to `body(count - 1)` side by side, each in a new process. Those get here by running the current test
/// case again, so call this once in a test case, and before any section or generator.
std::vector<Ending> in_own_processes(std::size_t count, const std::function<void(std::size_t)>& body);

/// Checks that each of `count` launches trips a device assert that names the op, and leaves the arena as its host copy
/// has it. An assert kills the context, so this uses `in_own_processes`. Tag the test [fault].
void check_device_asserts(const std::string& op, std::size_t count,
                          const std::function<void(std::size_t, Arena&)>& launch);

}  // namespace kjit::testing
