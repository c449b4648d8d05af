#pragma once

#include <cstddef>

#include "gpu/gpu.hpp"
#include "kjit/runtime.hpp"

namespace kjit::workloads {

/// A runtime and a stream on the first GPU.
struct Rig {
  Config config;
  /// Around each tensor, to show a stray write. They would hide a stray read from a tool that knows each allocation's
  /// bounds.
  std::size_t guard_bytes = 4096;
  gpu::Device device{config};
  gpu::Stream stream{device};
  Runtime runtime{config};
  Gpu gpu = runtime.gpus().at(0);
};

/// Each program that runs workloads defines this.
Rig& rig();

}  // namespace kjit::workloads
