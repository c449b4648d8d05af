#include "cli/selftest/selftest.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <exception>
#include <stdexcept>

#include "cli/commands.hpp"
#include "cli/json.hpp"

namespace kjit::cli {
namespace {

std::vector<OpChecks> all_ops() {
  return {
      store_cache_checks(),
  };
}

/// Empty for a pass.
std::string failure_of(const Check& check, Rig& rig) {
  try {
    check.run(rig);
    return {};
  } catch (const std::exception& error) {
    return error.what();
  }
}

}  // namespace

Bytes random_bytes(Rig& rig, std::int64_t count) {
  Bytes bytes(static_cast<std::size_t>(count));
  std::ranges::generate(bytes, [&] { return static_cast<std::uint8_t>(rig.random()); });
  return bytes;
}

void dispatch(Rig& rig, bool in_graph, const std::function<void()>& call) {
  if (in_graph) {
    gpu::Graph(rig.device, rig.stream, call).replay(rig.stream);  // The driver frees a graph only once it has run.
  } else {
    call();
  }
  rig.stream.synchronize();
}

void expect_bytes(std::string_view name, const gpu::Buffer& buffer, const Bytes& expected) {
  const Bytes found = buffer.download(0, expected.size());
  const auto [wrong, right] = std::ranges::mismatch(found, expected);
  if (wrong == found.end()) return;
  throw std::runtime_error(
      fmt::format("byte {} of {} is {:#04x}, expected {:#04x}", wrong - found.begin(), name, *wrong, *right));
}

Exit selftest(const std::string& kernel, Format format) {
  const std::vector<OpChecks> ops = ops_named(kernel, all_ops(), "self-test");
  Rig rig(Config::from_environment());
  if (format == Format::kText) fmt::print("{} ({})\n", rig.gpu.name, rig.gpu.target.name());

  Json results = Json::array();
  std::size_t failed = 0;
  for (const OpChecks& op : ops) {
    for (const Check& check : op.checks) {
      const std::string failure = failure_of(check, rig);
      Json result{{"kernel", op.kernel}, {"name", check.name}, {"status", failure.empty() ? "passed" : "failed"}};
      if (!failure.empty()) {
        result["error"] = failure;
        ++failed;
      }
      results.push_back(result);
      if (format == Format::kJson) continue;
      fmt::print("{}  {}: {}\n", failure.empty() ? "passed" : "FAILED", op.kernel, check.name);
      if (!failure.empty()) fmt::print("        {}\n", failure);
    }
  }

  const std::size_t passed = results.size() - failed;
  if (format == Format::kJson) {
    print_json({{"gpu", rig.gpu.name},
                {"target", rig.gpu.target.name()},
                {"passed", passed},
                {"failed", failed},
                {"checks", results}});
  } else {
    fmt::print("{} passed, {} failed\n", passed, failed);
  }
  return failed == 0 ? Exit::kSuccess : Exit::kFailure;
}

}  // namespace kjit::cli
