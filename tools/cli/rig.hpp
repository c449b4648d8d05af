#pragma once

// What `selftest` and `bench` share.

#include <algorithm>
#include <cstdint>
#include <numeric>
#include <random>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "cli/selection.hpp"
#include "cli/text.hpp"
#include "gpu/gpu.hpp"
#include "kjit/runtime.hpp"

namespace kjit::cli {

/// A runtime and a stream on the first GPU.
struct Rig {
  // NOLINTNEXTLINE(bugprone-random-generator-seed): a failure should repeat.
  explicit Rig(const Config& config) try
      : device(config), stream(device), runtime(config), gpu(runtime.gpus().front()) {
  } catch (const Error& error) {
    throw Error(ErrorKind::kToolchain, std::string("this command needs a GPU: ") + error.what());
  }

  /// `count` different numbers below `limit`, in random order.
  std::vector<std::int64_t> distinct_slots(std::int64_t count, std::int64_t limit) {
    std::vector<std::int64_t> slots(static_cast<std::size_t>(limit));
    std::iota(slots.begin(), slots.end(), 0);
    for (auto next = slots.begin(); next != slots.begin() + count; ++next) {
      std::iter_swap(next, next + std::uniform_int_distribution<std::ptrdiff_t>(0, slots.end() - next - 1)(random));
    }
    slots.resize(static_cast<std::size_t>(count));
    return slots;
  }

  /// Builds in parallel what the cases would build one by one.
  void preload(std::span<const Spec> specs) {
    try {
      runtime.preload(specs);
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the cases that need that kernel fail with the same error.
    }
  }

  gpu::Device device;
  gpu::Stream stream;
  Runtime runtime;
  Gpu gpu;
  std::mt19937_64 random;
};

/// The rows of a command's table of ops that `kernel` selects. A built-in that has no row is not passed over in
/// silence.
template <class Op>
std::vector<Op> ops_named(const std::string& kernel, const std::vector<Op>& table, const std::string& noun) {
  std::vector<Op> ops;
  for (const Template* wanted : templates_named(kernel)) {
    const auto found = std::ranges::find(table, wanted->name(), &Op::kernel);
    if (found != table.end()) {
      ops.push_back(*found);
    } else if (kernel.empty()) {
      write_stderr("kjit warning: " + wanted->name() + " has no " + noun + "\n");
    } else {
      throw Error(ErrorKind::kUnsupported, wanted->name() + " has no " + noun);
    }
  }
  return ops;
}

}  // namespace kjit::cli
