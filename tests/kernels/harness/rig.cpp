#include "kernels/harness/rig.hpp"

#include <algorithm>
#include <cstdlib>
#include <iostream>
#include <numeric>
#include <string>

namespace kjit::testing {
namespace {

constexpr int kSkippedStatus = 77;

[[noreturn]] void skip(std::string_view reason) {
  std::cout << "skipped: " << reason << '\n' << std::flush;
  std::_Exit(kSkippedStatus);
}

Rig* make_rig() {
  if (!is_emulated()) {
    const Config config = layer_config();
    try {
      gpu::Driver(config.driver_library).init(0U);
    } catch (const Error& error) {
      skip(std::string("there is no GPU: ") + error.what());
    }
  }
  return new Rig;
}

}  // namespace

Rig& rig() {
  static Rig* const kRig = make_rig();  // Never destroyed: at exit the driver may already be gone.
  return *kRig;
}

Rig& sm90_rig() {
  if (rig().gpu.target.sm < 90) skip("this test needs sm_90 or later, and the GPU is " + rig().gpu.target.name());
  return rig();
}

void preload(const Template& op, std::string_view assignments) { rig().runtime.preload(op.expand(assignments)); }

static std::uint64_t seed_of_run() {
  const char* seed = std::getenv("KJIT_TEST_SEED");
  return seed != nullptr ? std::stoull(seed) : 0;
}

Random::Random(std::uint64_t sequence) : engine_(sequence ^ (seed_of_run() << 32U)) {}

std::int64_t Random::between(std::int64_t least, std::int64_t most) {
  return least + static_cast<std::int64_t>(bits() % static_cast<std::uint64_t>(most - least + 1));
}

std::vector<std::int64_t> Random::distinct(std::int64_t count, std::int64_t limit) {
  if (count > limit) throw std::invalid_argument("there are not that many different numbers");
  std::vector<std::int64_t> numbers(static_cast<std::size_t>(limit));
  std::iota(numbers.begin(), numbers.end(), 0);
  std::shuffle(numbers.begin(), numbers.end(), engine_);
  numbers.resize(static_cast<std::size_t>(count));
  return numbers;
}

}  // namespace kjit::testing
