#pragma once

// Entries that take no compile to make, for the tests that need many.

#include <string>

#include "cache/entry.hpp"

namespace kjit::testing {

/// Each number gives its own key and bytes, and always the same. Entries of up to a million are all one size.
inline Entry synthetic_entry(int number, std::size_t cubin_bytes = 1000) {
  const std::string name = std::to_string(1'000'000 + number);
  Entry entry{.description = {.id = {Digest::of(name), Digest::of("compiler")},
                              .compiler = {13, 0},
                              .spec = "synthetic number=" + name,
                              .target = "sm_90",
                              .options = {"-std=c++20", "-default-device"},
                              .entries = {"synthetic<" + name + ">"},
                              .sources = {{"synthetic.cuh", Digest::of("source")}}},
              .binary = {.entries = {{.symbol = "_Z" + name, .signature = {8, 4}, .resources = {}}}, .cubin = {}}};
  while (entry.binary.cubin.size() < cubin_bytes) entry.binary.cubin += name;
  entry.binary.cubin.resize(cubin_bytes);
  return entry;
}

}  // namespace kjit::testing
