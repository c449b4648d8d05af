#pragma once

// What `selftest` and `bench` share.

#include <span>

#include "workloads/workload.hpp"

namespace kjit::cli {

/// Gives `workloads::rig()` its rig, for as long as it lives.
class OpenRig {
 public:
  explicit OpenRig(const Config& config);
  OpenRig(const OpenRig&) = delete;
  OpenRig& operator=(const OpenRig&) = delete;
  ~OpenRig();
};

/// Builds in parallel what the cases would build one by one.
void preload(std::span<const workloads::Case> cases);

}  // namespace kjit::cli
