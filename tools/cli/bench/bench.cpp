#include <fmt/core.h>

#include <array>
#include <exception>
#include <optional>

#include "cli/bench/meter.hpp"
#include "cli/commands.hpp"
#include "cli/json.hpp"
#include "cli/selection.hpp"
#include "cli/text.hpp"

namespace kjit::cli {
namespace {

struct OpBench {
  std::string kernel;
  workloads::Suite suite;

  /// The spec whose cold build and disk hit are timed.
  const Spec& typical() const { return suite.checks.front().spec; }

  std::string limit() const {
    return std::array{"device copy", "in-place pass", "plain read"}.at(static_cast<std::size_t>(suite.limit));
  }
};

struct CaseResult {
  std::string label;
  Timing timing;
};

/// What failed is left out, and has a line in `errors`.
struct OpResult {
  std::vector<CaseResult> cases;
  std::optional<HostCost> host;
  std::optional<Startup> startup;
  std::vector<std::string> errors;
};

OpResult measure(const OpBench& op, const Meter& meter) {
  OpResult result;
  const auto attempt = [&](const std::string& what, const std::function<void()>& step) {
    try {
      step();
    } catch (const std::exception& error) {
      result.errors.push_back(fmt::format("{} {}: {}", op.kernel, what, error.what()));
      report_error(result.errors.back(), Format::kText);
    }
  };
  preload(op.suite.timed);
  for (const workloads::Case& each : op.suite.timed) {
    attempt(each.name, [&] { result.cases.push_back({each.name, meter.time(each, op.suite.limit)}); });
  }
  if (op.kernel == "store_cache") attempt("host call", [&] { result.host = store_cache_host_cost(); });
  attempt("start-up", [&] { result.startup = startup_cost(op.typical()); });
  return result;
}

double microseconds(Seconds time) { return std::chrono::duration<double, std::micro>(time).count(); }

Json result_json(const OpBench& op, const OpResult& result) {
  Json cases = Json::array();
  for (const auto& [label, timing] : result.cases) {
    cases.push_back({{"case", label}, {"us", microseconds(timing.op)}, {"limit_us", microseconds(timing.limit)}});
  }
  Json report{{"kernel", op.kernel}, {"limit", op.limit()}, {"cases", cases}};
  if (const auto& host = result.host) {
    report["host_call"] = {{"us", microseconds(host->op)},
                           {"bare_us", microseconds(host->bare)},
                           {"ratio", host->ratio},
                           {"margin", host->margin}};
  }
  if (const auto& startup = result.startup) {
    report.update({{"cold_build_us", microseconds(startup->cold_build)},
                   {"disk_hit_us", microseconds(startup->disk_hit)},
                   {"driver_load_us", microseconds(startup->driver_load)}});
  }
  report["errors"] = result.errors;
  return report;
}

void print_text(const OpBench& op, const OpResult& result) {
  std::vector<std::vector<std::string>> rows{{op.kernel, "kjit, us", op.limit() + ", us", "of its speed"}};
  for (const auto& [label, timing] : result.cases) {
    rows.push_back({"  " + label, fmt::format("{:.2f}", microseconds(timing.op)),
                    fmt::format("{:.2f}", microseconds(timing.limit)),
                    fmt::format("{:.1f}%", 100 * timing.limit / timing.op)});
  }
  fmt::print("\n");
  print_table("lrrr", rows);

  rows.clear();
  if (const auto& host = result.host) {
    rows.push_back({"host call", time_text(host->op),
                    fmt::format("{:.3f}x (+-{:.3f}) a bare cuLaunchKernelEx of {}", host->ratio, host->margin,
                                time_text(host->bare))});
  }
  if (const auto& startup = result.startup) {
    rows.push_back({"cold build", time_text(startup->cold_build), op.typical().text()});
    rows.push_back(
        {"disk hit", time_text(startup->disk_hit), time_text(startup->driver_load) + " of it in the driver"});
  }
  fmt::print("\n");
  print_table("lrl", rows, "  ");
}

}  // namespace

Exit bench(const std::string& kernel, Format format) {
  std::vector<OpBench> ops;
  for (const Template* op : templates_named(kernel)) ops.push_back({op->name(), workloads::suite_of(*op)});
  print_line_by_line();
  const Meter meter;
  const Gpu& gpu = workloads::rig().gpu;
  if (format == Format::kText) fmt::print("{} ({})\n", gpu.name, gpu.target.name());

  Json results = Json::array();
  bool failed = false;
  for (const OpBench& op : ops) {
    const OpResult result = measure(op, meter);
    failed = failed || !result.errors.empty();
    if (format == Format::kJson) {
      results.push_back(result_json(op, result));
    } else {
      print_text(op, result);
    }
  }
  if (format == Format::kJson) print_json({{"gpu", gpu.name}, {"target", gpu.target.name()}, {"kernels", results}});
  return failed ? Exit::kFailure : Exit::kSuccess;
}

}  // namespace kjit::cli
