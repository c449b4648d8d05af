#include "fuzz/plan_checks.hpp"

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer chooses the name.
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  kjit::testing::check_manifest_reader({reinterpret_cast<const char*>(data), size});
  return 0;
}
