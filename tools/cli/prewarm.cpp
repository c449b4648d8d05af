#include <fmt/core.h>

#include <algorithm>
#include <chrono>
#include <map>
#include <set>
#include <tuple>
#include <utility>

#include "cli/commands.hpp"
#include "cli/json.hpp"
#include "cli/selection.hpp"
#include "cli/text.hpp"
#include "kjit/tuning.hpp"
#include "runtime/base/printable.hpp"

namespace kjit::cli {
namespace {

constexpr std::string_view kCompiled = "compiled";
constexpr std::string_view kCached = "cached";
constexpr std::string_view kFailed = "failed";
constexpr std::string_view kMissing = "missing";  // Only in a dry run.

struct Line {
  Spec spec;
  Target target;
  std::string_view status;
  std::string error{};
  std::string origin{};
};

std::string_view status_name(PrewarmStatus status) {
  if (status == PrewarmStatus::kCompiled) return kCompiled;
  return status == PrewarmStatus::kCached ? kCached : kFailed;
}

std::vector<Line> build(Runtime& runtime, const std::vector<Spec>& specs, const std::vector<Target>& targets,
                        std::size_t jobs) {
  // Given no targets the runtime finds the GPUs itself, and can then fall back on a new chip's family.
  if (targets.empty()) local_targets(runtime);
  const PrewarmOptions options{
      .targets = targets, .jobs = jobs, .progress = [](const Prewarmed&, std::size_t done, std::size_t total) {
        progress_bar(done, total);
      }};
  std::vector<Line> lines;
  for (const Prewarmed& result : runtime.prewarm(specs, options)) {
    lines.push_back({result.spec, result.target, status_name(result.status), result.error});
  }
  return lines;
}

Line look_up(Runtime& runtime, const Spec& spec, Target target) {
  try {
    runtime.inspect(spec, target);
    return {spec, target, kCached};
  } catch (const Error& error) {
    if (error.kind() == ErrorKind::kNotCached) return {spec, target, kMissing};
    return {spec, target, kFailed, error.what()};
  }
}

Config config_for(const PrewarmFlags& flags) {
  Config config = Config::from_environment();
  if (flags.dry_run) {
    config.no_compile = true;
    config.remote_cache.clear();  // A fetch would write to the disk.
  }
  return config;
}

std::vector<Line> survey(Runtime& runtime, const std::vector<Spec>& specs, std::vector<Target> targets) {
  if (targets.empty()) targets = local_targets(runtime);
  std::vector<Line> lines;
  std::set<std::tuple<std::uint64_t, std::string, Target>> seen;
  for (const Spec& spec : specs) {
    for (const Target target : targets) {
      const Spec resolved = spec.resolved(target, runtime.config().pdl);
      if (seen.emplace(spec.template_id(), resolved.text(), target).second) {
        lines.push_back(look_up(runtime, resolved, target));
      }
    }
  }
  return lines;
}

/// A result's spec is resolved for its target, so it is matched to the plan's without `pdl`.
void add_origins(std::vector<Line>& lines, const Plan& plan) {
  const auto identity = [](const Spec& spec) {
    return std::pair(spec.template_id(), spec.resolved(Target(), false).text());
  };
  std::map<std::pair<std::uint64_t, std::string>, std::string_view> origins;
  for (std::size_t index = 0; const Spec& spec : plan.specs()) origins.emplace(identity(spec), plan.origins()[index++]);
  for (Line& line : lines) line.origin = origins.at(identity(line.spec));
}

std::ptrdiff_t count(const std::vector<Line>& lines, std::string_view status) {
  return std::ranges::count(lines, status, &Line::status);
}

Json lines_json(const std::vector<Line>& lines, const Plan& plan, bool dry_run) {
  Json report{
      {"compiled", count(lines, kCompiled)}, {"cached", count(lines, kCached)}, {"failed", count(lines, kFailed)}};
  if (dry_run) report["missing"] = count(lines, kMissing);
  if (!plan.notes().empty()) report["notes"] = plan.notes();
  Json& kernels = report["kernels"] = Json::array();
  for (const Line& line : lines) {
    Json kernel = spec_json(line.spec);
    kernel["target"] = line.target.name();
    kernel["status"] = std::string(line.status);
    if (line.status == kFailed) kernel["error"] = line.error;
    if (dry_run && !line.origin.empty()) kernel["from"] = line.origin;
    kernels.push_back(kernel);
  }
  return report;
}

void print_text(const std::vector<Line>& lines, bool dry_run, std::chrono::duration<double> time) {
  std::vector<std::vector<std::string>> rows;
  rows.reserve(lines.size());
  for (const Line& line : lines) {
    rows.push_back({std::string(line.status), line.target.name(), line.spec.text(line.target)});
    // Once, under the last of the lines that share it.
    const bool is_last = &line == &lines.back() || (&line)[1].origin != line.origin;
    if (dry_run && is_last && !line.origin.empty()) rows.push_back({"", "", "  from " + line.origin});
  }
  print_table("lll", rows);
  const std::string_view first = dry_run ? kMissing : kCompiled;
  fmt::print("{} {}, {} cached, {} failed in {}\n", count(lines, first), first, count(lines, kCached),
             count(lines, kFailed), time_text(time));
}

/// One cause, such as a full disk, often fails many.
void print_errors(const std::vector<Line>& lines) {
  std::set<std::string_view> told;
  for (const Line& line : lines) {
    if (line.status != kFailed || !told.insert(line.error).second) continue;
    report_error(line.origin.empty() ? line.error : line.origin + ": " + line.error, Format::kText);
  }
}

}  // namespace

Exit prewarm(const Selection& selection, const PrewarmFlags& flags, Format format) {
  const Plan plan = plan_of(selection);
  const std::vector<Spec>& specs = plan.specs();
  const std::vector<Target> targets = all_targets(selection);
  const auto start = std::chrono::steady_clock::now();
  Runtime runtime(config_for(flags));
  std::vector<Line> lines =
      flags.dry_run ? survey(runtime, specs, targets) : build(runtime, specs, targets, flags.jobs);
  const auto time = std::chrono::steady_clock::now() - start;

  add_origins(lines, plan);
  for (const std::string& note : plan.notes()) write_stderr("kjit note: " + printable(note) + "\n");
  print_errors(lines);
  const bool has_remote = !runtime.config().remote_cache.empty();
  const Stats stats = runtime.stats();
  if (format == Format::kJson) {
    Json report = lines_json(lines, plan, flags.dry_run);
    if (has_remote) {
      report["remote"] = {
          {"fetched", stats.remote_hits}, {"uploaded", stats.remote_uploads}, {"errors", stats.remote_errors}};
    }
    print_json(report);
  } else {
    print_text(lines, flags.dry_run, time);
    if (has_remote) {
      fmt::print("remote cache: {} fetched, {} uploaded, {} errors\n", stats.remote_hits, stats.remote_uploads,
                 stats.remote_errors);
    }
  }
  return count(lines, kFailed) == 0 ? Exit::kSuccess : Exit::kFailure;
}

}  // namespace kjit::cli
