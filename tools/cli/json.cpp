#include "cli/json.hpp"

#include <bit>
#include <cstdio>
#include <string>

#include "cli/commands.hpp"
#include "cli/text.hpp"
#include "runtime/base/printable.hpp"

namespace kjit::cli {

void print_json(const Json& object) {
  // Paths and compiler logs need not be UTF-8. A failed write is noticed when main checks the stream.
  const std::string text = object.dump(2, ' ', false, Json::error_handler_t::replace) + "\n";
  static_cast<void>(std::fwrite(text.data(), 1, text.size(), stdout));
}

Json typed_value(const Param& param, std::int64_t value) {
  if (param.kind() == ParamKind::kInteger) return value;
  if (param.kind() == ParamKind::kFloat) return std::bit_cast<double>(value);
  if (param.kind() == ParamKind::kBoolean && value != Param::kByTarget) return value != 0;
  return param.format(value);
}

Json spec_json(const Spec& spec) {
  Json params = Json::object();
  for (std::size_t index = 0; const Param& param : spec.declaration().params) {
    params[param.name()] = typed_value(param, spec.values()[index++]);
  }
  return {{"kernel", spec.declaration().name}, {"params", params}};
}

void report_error(const std::string& message, Format format) {
  write_stderr("kjit: " + printable_lines(message) + "\n");
  if (format == Format::kJson) print_json({{"error", message}});
}

}  // namespace kjit::cli
