#pragma once

// What an op's test runs on: a GPU in kjit-gpu-tests, the emulator in kjit-cpu-tests.

#include <cstdint>
#include <initializer_list>
#include <iterator>
#include <random>
#include <span>
#include <string_view>
#include <vector>

#include "gpu/gpu.hpp"
#include "kjit/runtime.hpp"

namespace kjit::testing {

/// Each of the two programs defines these.
bool is_emulated();
Config layer_config();

struct Rig {
  Config config = layer_config();
  gpu::Device device{config};
  gpu::Stream stream{device};
  Runtime runtime{config};
  Gpu gpu = runtime.gpus().at(0);
};

/// With no GPU, this ends the process with the status that ctest reports as skipped.
Rig& rig();
/// Likewise with a GPU that has no PDL and no clusters. Tag the test [sm90].
Rig& sm90_rig();

/// Builds in parallel what a test would otherwise compile one by one.
void preload(const Template& op, std::string_view assignments);

/// The same numbers in every run, unless KJIT_TEST_SEED changes.
class Random {
 public:
  explicit Random(std::uint64_t sequence);

  std::uint64_t bits() { return engine_(); }
  /// Both ends included.
  std::int64_t between(std::int64_t least, std::int64_t most);
  bool one_in(std::int64_t odds) { return between(1, odds) == 1; }
  /// `count` different numbers below `limit`, in any order.
  std::vector<std::int64_t> distinct(std::int64_t count, std::int64_t limit);

  template <class T>
  T pick(std::initializer_list<T> choices) {
    return std::data(choices)[between(0, std::ssize(choices) - 1)];
  }

 private:
  std::mt19937_64 engine_;
};

}  // namespace kjit::testing
