#include "fuzz/bundle_checks.hpp"

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer chooses the name.
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  const std::string_view bytes(reinterpret_cast<const char*>(data), size);
  kjit::testing::check_list_reader(bytes);
  kjit::testing::check_list_reader(kjit::testing::with_list_checksum_repaired(std::string(bytes)));
  return 0;
}
