#include <fmt/core.h>

#include <exception>

#include "cli/commands.hpp"
#include "cli/json.hpp"
#include "cli/rig.hpp"
#include "cli/selection.hpp"
#include "cli/text.hpp"

namespace kjit::cli {
namespace {

using workloads::Case;
using workloads::rig;

/// Empty for a pass.
std::string failure_of(const Case& check) {
  try {
    const std::unique_ptr<workloads::Workload> workload = check.make();
    if (std::string errors = workload->run(); !errors.empty()) return errors;
    workload->refill(1);
    workload->arena.upload();
    const gpu::Graph graph(rig().device, rig().stream, [&] { workload->launch(); });
    graph.replay(rig().stream);
    const std::string errors = workload->errors();
    return errors.empty() ? "" : "in a CUDA graph: " + errors;
  } catch (const std::exception& error) {
    return error.what();
  }
}

}  // namespace

Exit selftest(const std::string& kernel, Format format) {
  std::vector<Case> checks;
  for (const Template* op : templates_named(kernel)) {
    std::ranges::move(workloads::suite_of(*op).checks, std::back_inserter(checks));
  }
  print_line_by_line();
  const OpenRig open(Config::from_environment());
  const Gpu& gpu = rig().gpu;
  if (format == Format::kText) fmt::print("{} ({})\n", gpu.name, gpu.target.name());
  preload(checks);

  Json results = Json::array();
  std::size_t failed = 0;
  for (const Case& check : checks) {
    const std::string& op = check.spec.declaration().name;
    const std::string failure = failure_of(check);
    Json result{{"kernel", op}, {"name", check.name}, {"status", failure.empty() ? "passed" : "failed"}};
    if (!failure.empty()) {
      result["error"] = failure;
      ++failed;
    }
    results.push_back(result);
    if (format == Format::kJson) continue;
    fmt::print("{}  {}: {}\n", failure.empty() ? "passed" : "FAILED", op, check.name);
    if (!failure.empty()) fmt::print("        {}\n", failure);
  }

  const std::size_t passed = results.size() - failed;
  if (format == Format::kJson) {
    print_json({{"gpu", gpu.name},
                {"target", gpu.target.name()},
                {"passed", passed},
                {"failed", failed},
                {"checks", results}});
  } else {
    fmt::print("{} passed, {} failed\n", passed, failed);
  }
  return failed == 0 ? Exit::kSuccess : Exit::kFailure;
}

}  // namespace kjit::cli
