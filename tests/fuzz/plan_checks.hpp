#pragma once

// What must hold of the config and manifest readers for any bytes at all. The fuzzers and the seeded tests both call
// it.

#include <algorithm>
#include <stdexcept>

#include "plan/readers.hpp"
#include "spec/manifest.hpp"

namespace kjit::testing {

/// Empty if the reader refused the bytes in the right way: as a bad argument, naming the file.
template <class Read>
std::optional<Plan> read_or_refuse(Read read) {
  const Path file = "/absent/input";
  try {
    return read(file);
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::kInvalidArgument || !std::string_view(error.what()).starts_with(file.native()))
      throw;
    return std::nullopt;
  }
}

/// Throws unless recording the spec and reading that back gives the same values and the same inputs to the compiler.
inline void check_recorded(const Spec& spec) {
  std::string lines;
  for (const Statement& statement : statements_of(spec)) lines += statement.text() + "\n";
  const Plan plan = read_manifest(lines, "/absent/recorded");
  const auto inputs = [](const Declaration& d) {
    return std::tie(d.name, d.file, d.source, d.entries, d.defines, d.include_dirs, d.options, d.arch_specific);
  };
  const Spec& again = plan.specs().at(0);
  if (plan.specs().size() != 1 || !std::ranges::equal(again.values(), spec.values()) ||
      inputs(again.declaration()) != inputs(spec.declaration())) {
    throw std::logic_error("a spec changes when it is recorded as " + lines);
  }
}

/// Whether the reader took the bytes.
inline bool check_manifest_reader(std::string_view bytes) {
  const std::optional<Plan> plan = read_or_refuse([&](const Path& file) { return read_manifest(bytes, file); });
  if (plan && !plan->specs().empty()) {
    check_recorded(plan->specs().front());
    check_recorded(plan->specs().back());
  }
  return plan.has_value();
}

inline bool check_config_reader(std::string_view bytes) {
  const ModelOptions options = bytes.size() % 2 == 0 ? ModelOptions() : ModelOptions{.tp = 2, .kv_dtype = fp8_e4m3};
  const std::optional<Plan> plan = read_or_refuse([&](const Path& file) { return read_model(bytes, file, options); });
  if (!plan) return false;
  if (plan->specs().empty() && plan->notes().empty()) throw std::logic_error("a model gives nothing, and no reason");
  for (std::size_t index = 0; const Spec& spec : plan->specs()) {
    if (!check(spec) || plan->origins()[index++].empty()) throw std::logic_error("unfounded: " + spec.text());
  }
  return true;
}

}  // namespace kjit::testing
