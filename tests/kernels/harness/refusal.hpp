#pragma once

#include <string>
#include <type_traits>
#include <utility>

#include "kernels/harness/rig.hpp"
#include "support/catch.hpp"
#include "workloads/workload.hpp"

namespace kjit::testing {

/// The error for a launch with one argument changed. It also checks that nothing was written.
template <class Argument>
std::string refusal(Workload& workload, Argument& argument, const std::type_identity_t<Argument>& value) {
  workload.arena.upload();
  const Argument valid = std::exchange(argument, value);
  std::string message = "no error";
  try {
    workload.launch();
  } catch (const Error& error) {
    message = error.what();
  }
  argument = valid;
  CHECK(workload.arena.differences() == "");
  return message;
}

}  // namespace kjit::testing
