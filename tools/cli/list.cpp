#include <fmt/format.h>

#include "cli/commands.hpp"
#include "cli/json.hpp"
#include "cli/selection.hpp"
#include "cli/text.hpp"
#include "ops/op.hpp"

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
    case ParamKind::kFloat:
      return "float";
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

const ops::Op& op_of(const Template& kernel) {
  return *std::ranges::find(ops::all_ops(), &kernel, [](const ops::Op& op) { return &op.kernel(); });
}

// An argument's type, and its default.
Json describe(Tensor* /*tensor*/) { return {{"type", "tensor"}}; }
Json describe(std::optional<Tensor>* /*tensor*/) { return {{"type", "tensor"}, {"default", nullptr}}; }
Json describe(const std::int64_t* integer) { return {{"type", "integer"}, {"default", *integer}}; }
/// Widened as it is, 1e-6F would print with 17 digits.
Json describe(const float* real) { return {{"type", "float"}, {"default", std::stod(fmt::to_string(*real))}}; }
Json describe(const bool* flag) { return {{"type", "boolean"}, {"default", *flag}}; }
Json describe(const DType* dtype) { return {{"type", "dtype"}, {"default", name_of(*dtype)}}; }
Json describe(std::optional<DType>* /*dtype*/) { return {{"type", "dtype"}, {"default", nullptr}}; }
Json describe(ops::Word word) { return {{"type", "choice"}, {"default", word.get()}, {"words", word.words()}}; }
Json describe(ops::Scale* scale) { return {{"type", "scale"}, {"default", std::get<float>(*scale)}}; }
Json describe(ops::SlotOptions* slots) {
  return {{"type", "slots"},
          {"default",
           {{"size_limit", slots->size_limit},
            {"reserved_skip_index", slots->reserved_skip_index},
            {"skip_negative", slots->skip_negative}}}};
}

/// tools/generate writes the bindings' text from this.
Json function_json(const ops::Function& function) {
  ops::Arguments defaults(function);
  Json arguments = Json::array();
  for (const ops::Field& field : function.fields) {
    Json about{{"name", field.name}, {"doc", field.doc}, {"written", field.is_written}};
    about.update(std::visit([](auto place) { return describe(place); }, defaults[field]));
    about["nullable"] = field.may_be_absent || (about.contains("default") && about["default"].is_null());
    if (field.is_required) about.erase("default");
    if (field.new_shape != nullptr) about["new_shape"] = field.new_shape;
    if (field.new_dtype != nullptr) about["new_dtype"] = field.new_dtype;
    arguments.push_back(about);
  }
  return {{"name", function.name}, {"query", function.ask != nullptr}, {"doc", function.doc}, {"arguments", arguments}};
}

void print_text(const ops::Op& op) {
  const Declaration& kernel = op.kernel().declaration();
  fmt::print("{}: {} ({} or later)\n", kernel.name, kernel.summary, kernel.min_target.name());
  std::vector<std::vector<std::string>> rows;
  rows.reserve(kernel.params.size());
  for (const Param& param : kernel.params) rows.push_back({param.name(), param.allowed(), default_text(param)});
  print_table("lll", rows, "  ");
  for (const Rule& rule : kernel.rules) fmt::print("  refused if: {}\n", plain_sentence(rule));
  for (const std::string& assignments : kernel.common) {
    if (!assignments.empty()) fmt::print("  common set: {}\n", assignments);
  }
  for (const ops::Function& function : op.functions) {
    if (function.run == nullptr || !op.is_public) continue;
    std::vector<std::string_view> names;
    names.reserve(function.fields.size());
    for (const ops::Field& field : function.fields) names.emplace_back(field.name);
    fmt::print("  call: {}({})\n", function.name, fmt::join(names, ", "));
  }
}

Json kernel_json(const ops::Op& op) {
  const Declaration& kernel = op.kernel().declaration();
  Json params = Json::array();
  for (const Param& param : kernel.params) {
    Json about{{"name", param.name()}, {"type", type_name(param.kind())}, {"allowed", param.allowed()}};
    if (const auto value = param.default_value()) about["default"] = typed_value(param, *value);
    if (!param.default_param().empty()) about["default_from"] = param.default_param();
    params.push_back(about);
  }
  Json rules = Json::array();
  for (const Rule& rule : kernel.rules) rules.push_back(plain_sentence(rule));
  Json functions = Json::array();
  for (const ops::Function& function : op.functions) functions.push_back(function_json(function));
  return {{"name", kernel.name},
          {"summary", kernel.summary},
          {"min_target", kernel.min_target.name()},
          {"params", params},
          {"rules", rules},
          {"common", kernel.common},
          {"public", op.is_public},
          {"functions", functions}};
}

}  // namespace

Exit list(const std::string& kernel, Format format) {
  const std::vector<const Template*> templates = templates_named(kernel);
  if (format == Format::kJson) {
    Json kernels = Json::array();
    for (const Template* each : templates) kernels.push_back(kernel_json(op_of(*each)));
    print_json({{"kernels", kernels}});
    return Exit::kSuccess;
  }
  for (const Template* each : templates) {
    if (each != templates.front()) fmt::print("\n");
    print_text(op_of(*each));
  }
  return Exit::kSuccess;
}

}  // namespace kjit::cli
