#include "kernels/harness/rig.hpp"

#include <cstdlib>
#include <iostream>
#include <string>

namespace kjit::testing {
namespace {

constexpr int kSkippedStatus = 77;

[[noreturn]] void skip(std::string_view reason) {
  std::cout << "skipped: " << reason << '\n' << std::flush;
  std::_Exit(kSkippedStatus);
}

Rig* make_rig() {
  const Config config = layer_config();
  try {
    gpu::Driver(config.driver_library).start();
  } catch (const Error& error) {
    if (is_emulated()) throw;
    skip(std::string("there is no GPU: ") + error.what());
  }
  auto* made = new Rig{config};
  if (is_emulated() || std::getenv("KJIT_TEST_NO_GUARDS") != nullptr) made->guard_bytes = 0;
  return made;
}

}  // namespace

Rig& sm90_rig() {
  if (rig().gpu.target.sm < 90) skip("this test needs sm_90 or later, and the GPU is " + rig().gpu.target.name());
  return rig();
}

void preload(const Template& op, std::string_view assignments) { rig().runtime.preload(op.expand(assignments)); }

}  // namespace kjit::testing

kjit::workloads::Rig& kjit::workloads::rig() {
  static Rig* const kRig = testing::make_rig();  // Never destroyed: at exit the driver may already be gone.
  return *kRig;
}
