#pragma once

// Each op has a file here that gives its checks, and a line in the table in selftest.cpp.

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "cli/rig.hpp"

namespace kjit::cli {

struct Check {
  std::string name;
  std::function<void(Rig&)> run;  ///< Throws to fail.
};

struct OpChecks {
  std::string kernel;
  std::vector<Check> checks;
};

OpChecks store_cache_checks();

using Bytes = std::vector<std::uint8_t>;

Bytes random_bytes(Rig& rig, std::int64_t count);

/// Runs `call` on the rig's stream, directly or through a captured graph, and waits for it.
void dispatch(Rig& rig, bool in_graph, const std::function<void()>& call);

/// Throws, naming the first byte of the buffer that differs.
void expect_bytes(std::string_view name, const gpu::Buffer& buffer, const Bytes& expected);

}  // namespace kjit::cli
