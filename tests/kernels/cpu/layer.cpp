#include <dlfcn.h>

#include "kernels/emulator/grid.hpp"
#include "kernels/harness/rig.hpp"

/// A fake stack for each of thousands of fibers would cost more than the tests do.
extern "C" [[gnu::visibility("default")]] const char* __asan_default_options() {  // NOLINT
  return "detect_stack_use_after_return=0";
}

namespace kjit::testing {

bool is_emulated() { return true; }

Config layer_config() {
  Dl_info library{};
  dladdr(reinterpret_cast<void*>(&emulator::run), &library);
  Config config = Config::from_environment();
  config.driver_library = library.dli_fname;
  return config;
}

}  // namespace kjit::testing
