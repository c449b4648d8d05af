#include "cli/selftest/selftest.hpp"

#include <fmt/core.h>

#include <exception>

#include "cli/commands.hpp"
#include "cli/json.hpp"

namespace kjit::cli {
namespace {

std::vector<Spec> specs_of(const std::vector<OpChecks>& ops) {
  std::vector<Spec> specs;
  for (const OpChecks& op : ops) {
    for (const Check& check : op.checks) specs.push_back(check.spec);
  }
  return specs;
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

Exit selftest(const std::string& kernel, Format format) {
  const std::vector<OpChecks> ops = ops_named(kernel, all_checks(), "self-test");
  Rig rig(Config::from_environment());
  if (format == Format::kText) fmt::print("{} ({})\n", rig.gpu.name, rig.gpu.target.name());
  rig.preload(specs_of(ops));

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
