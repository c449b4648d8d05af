#include <malloc.h>

#include <climits>

#include "kernels/harness/rig.hpp"

namespace kjit::testing {

bool is_emulated() { return false; }

Config layer_config() {
  // Keeps freed host copies for the next case. Faulting their pages in again would take most of the run.
  mallopt(M_MMAP_MAX, 0);
  mallopt(M_TRIM_THRESHOLD, INT_MAX);
  return Config::from_environment();
}

}  // namespace kjit::testing
