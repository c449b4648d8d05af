#include <fmt/format.h>

#include <cerrno>
#include <filesystem>
#include <fstream>
#include <system_error>

#include "cli/commands.hpp"
#include "cli/json.hpp"
#include "cli/selection.hpp"
#include "cli/text.hpp"
#include "runtime/base/home.hpp"
#include "runtime/base/printable.hpp"

namespace kjit::cli {
namespace {

void write_cubin(const std::string& path, const std::string& cubin) {
  std::ofstream file(path, std::ios::binary);
  const bool opened = file.is_open();
  if (opened) {
    file << cubin;
    file.close();
  }
  if (file) return;
  const std::error_code cause(errno, std::generic_category());
  if (std::error_code ignored; opened && std::filesystem::is_regular_file(path, ignored)) {
    std::filesystem::remove(path, ignored);
  }
  throw Error(ErrorKind::kIo, fmt::format("cannot write {}: {}", printable(path), cause.message()));
}

Json inspection_json(const Inspection& inspection) {
  Json sources = Json::array();
  for (const auto& source : inspection.sources) sources.push_back({{"name", source.name}, {"digest", source.digest}});
  Json entries = Json::array();
  for (const auto& [expression, symbol, resources] : inspection.entries) {
    entries.push_back({{"expression", expression},
                       {"symbol", symbol},
                       {"registers", resources.registers},
                       {"shared_bytes", resources.shared_bytes},
                       {"stack_bytes", resources.stack_bytes},
                       {"spill_bytes", resources.spill_bytes}});
  }
  Json report = spec_json(inspection.spec);
  report.update({{"target", inspection.target},
                 {"key", inspection.key},
                 {"compiler", inspection.compiler},
                 {"cached", inspection.was_cached},
                 {"differences", inspection.differences},
                 {"cubin_bytes", inspection.cubin.size()},
                 {"options", inspection.options},
                 {"sources", sources},
                 {"entries", entries}});
  return report;
}

void print_text(const Inspection& inspection) {
  print_table("ll",
              {{"kernel", inspection.spec.text()},
               {"target", inspection.target},
               {"key", inspection.key},
               {"compiler", inspection.compiler},
               {"cubin", size_text(inspection.cubin.size()) + (inspection.was_cached ? ", cached" : ", compiled now")},
               {"options", fmt::format("{}", fmt::join(inspection.options, " "))}});

  if (!inspection.differences.empty()) {
    fmt::print("\nsince the nearest entry\n");
    for (const std::string& difference : inspection.differences) fmt::print("  {}\n", printable(difference));
  }

  std::vector<std::vector<std::string>> rows{{"source", "digest"}};
  for (const auto& source : inspection.sources) rows.push_back({source.name, source.digest});
  fmt::print("\n");
  print_table("ll", rows);

  rows = {{"entry point", "registers", "shared", "stack", "spills"}};
  for (const auto& [expression, symbol, resources] : inspection.entries) {
    rows.push_back({expression, std::to_string(resources.registers), size_text(resources.shared_bytes),
                    size_text(resources.stack_bytes), size_text(resources.spill_bytes)});
  }
  fmt::print("\n");
  print_table("lrrrr", rows);
}

}  // namespace

Exit inspect(const Selection& selection, const InspectFlags& flags, Format format) {
  const Template kernel = template_of(selection);
  const Spec spec = one_spec(kernel, selection);
  const std::optional<Target> target = one_target(selection);
  Runtime runtime;
  if (!target) local_targets(runtime);
  const Inspection inspection = runtime.inspect(spec, target);
  // For the target that was built, which may be the GPU's family rather than the GPU.
  const std::string ptx = flags.ptx ? runtime.ptx(spec, Target::parse(inspection.target)) : "";
  if (!flags.cubin_file.empty()) write_cubin(expand_home(flags.cubin_file), inspection.cubin);

  if (format == Format::kJson) {
    Json report = inspection_json(inspection);
    if (flags.ptx) report["ptx"] = ptx;
    print_json(report);
  } else if (flags.ptx) {
    fmt::print("{}", ptx);
  } else {
    print_text(inspection);
  }
  return Exit::kSuccess;
}

}  // namespace kjit::cli
