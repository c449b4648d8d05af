#include "compile/ptxas_report.hpp"

#include "base/strings.hpp"

namespace kjit {
namespace {

/// The number in "... 24 <unit>", or 0.
std::uint32_t count_of(std::string_view line, std::string_view unit) {
  const auto position = line.find(unit);
  if (position == std::string_view::npos) return 0;
  const std::string_view before = trim(line.substr(0, position));
  return static_cast<std::uint32_t>(parse_integer(before.substr(before.find_last_of(kSpaces) + 1)).value_or(0));
}

}  // namespace

PtxasReport::PtxasReport(std::string_view log) {
  constexpr std::string_view kHeading = "Function properties for ";
  Resources before_any_heading;
  Resources* function = &before_any_heading;
  for (const std::string_view line : split(log, "\n")) {
    const bool is_frame = line.find("bytes stack frame") != std::string_view::npos;
    if (!line.starts_with("ptxas info") && !is_frame) {
      rest_.append(rest_.empty() ? "" : "\n").append(line);
    } else if (const auto heading = line.find(kHeading); heading != std::string_view::npos) {
      function = &functions_[std::string(trim(line.substr(heading + kHeading.size())))];
    } else if (is_frame) {
      function->stack_bytes = count_of(line, "bytes stack frame");
      function->spill_bytes = count_of(line, "bytes spill stores") + count_of(line, "bytes spill loads");
    } else if (line.find(": Used ") != std::string_view::npos) {
      function->registers = count_of(line, "registers");
      function->shared_bytes = count_of(line, "bytes smem");
    }
  }
}

Resources PtxasReport::resources(const std::string& symbol) const {
  const auto found = functions_.find(symbol);
  return found != functions_.end() ? found->second : Resources();
}

}  // namespace kjit
