#include <fmt/core.h>

#include "cli/commands.hpp"
#include "cli/json.hpp"
#include "cli/selection.hpp"
#include "cli/text.hpp"

namespace kjit::cli {
namespace {

const char* type_name(ParamKind kind) {
  switch (kind) {
    case ParamKind::kInteger:
      return "integer";
    case ParamKind::kBoolean:
      return "boolean";
    case ParamKind::kDType:
      return "dtype";
    case ParamKind::kChoice:
      break;
  }
  return "choice";
}

/// "{rope_dim} exceeds {head_dim}" reads well without its braces.
std::string plain_sentence(const Rule& rule) {
  std::string sentence = rule.sentence;
  std::erase_if(sentence, [](char letter) { return letter == '{' || letter == '}'; });
  return sentence;
}

std::string default_text(const Param& param) {
  if (!param.default_param().empty()) return "default: as " + param.default_param();
  const auto value = param.default_value();
  if (!value) return "required";
  if (param.kind() == ParamKind::kBoolean && *value == Param::kByTarget) return "default: true from sm_90 on";
  return "default: " + param.format(*value);
}

void print_text(const Declaration& kernel) {
  fmt::print("{}: {} ({} or later)\n", kernel.name, kernel.summary, kernel.min_target.name());
  std::vector<std::vector<std::string>> rows;
  rows.reserve(kernel.params.size());
  for (const Param& param : kernel.params) rows.push_back({param.name(), param.allowed(), default_text(param)});
  print_table("lll", rows, "  ");
  for (const Rule& rule : kernel.rules) fmt::print("  refused if: {}\n", plain_sentence(rule));
  for (const std::string& assignments : kernel.common) {
    if (!assignments.empty()) fmt::print("  common set: {}\n", assignments);
  }
}

Json kernel_json(const Declaration& kernel) {
  Json params = Json::array();
  for (const Param& param : kernel.params) {
    Json about{{"name", param.name()}, {"type", type_name(param.kind())}, {"allowed", param.allowed()}};
    if (const auto value = param.default_value()) about["default"] = typed_value(param, *value);
    if (!param.default_param().empty()) about["default_from"] = param.default_param();
    params.push_back(about);
  }
  Json rules = Json::array();
  for (const Rule& rule : kernel.rules) rules.push_back(plain_sentence(rule));
  return {
      {"name", kernel.name}, {"summary", kernel.summary}, {"min_target", kernel.min_target.name()}, {"params", params},
      {"rules", rules},      {"common", kernel.common}};
}

}  // namespace

Exit list(const std::string& kernel, Format format) {
  const std::vector<const Template*> templates = templates_named(kernel);
  if (format == Format::kJson) {
    Json kernels = Json::array();
    for (const Template* each : templates) kernels.push_back(kernel_json(each->declaration()));
    print_json({{"kernels", kernels}});
    return Exit::kSuccess;
  }
  for (const Template* each : templates) {
    if (each != templates.front()) fmt::print("\n");
    print_text(each->declaration());
  }
  return Exit::kSuccess;
}

}  // namespace kjit::cli
