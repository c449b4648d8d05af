#include "spec/unit.hpp"

#include <algorithm>
#include <optional>
#include <vector>

#include "base/format.hpp"
#include "base/strings.hpp"
#include "spec/dtype.hpp"
#include "spec/placeholders.hpp"
#include "spec/signature.hpp"

namespace kjit {
namespace {

constexpr std::string_view kFloatsHeader = "kjit/common/floats.cuh";
constexpr std::string_view kMicroscalingHeader = "kjit/common/microscaling.cuh";

/// Names such as __device__ are left out: they belong to the toolkit, and kjit's code needs them as they are.
bool uses(std::string_view code, std::string_view name) {
  if (name.empty() || name.starts_with("__") || name.starts_with("KJIT_")) return false;
  for (std::size_t at = code.find(name); at != std::string_view::npos; at = code.find(name, at + 1)) {
    const std::size_t end = at + name.size();
    if ((at == 0 || !is_word_character(code[at - 1])) && (end == code.size() || !is_word_character(code[end]))) {
      return true;
    }
  }
  return false;
}

/// What the options define, each as "NAME" or "NAME=value".
std::vector<std::string_view> definitions_in(std::span<const std::string> options) {
  std::vector<std::string_view> definitions;
  for (std::size_t index = 0; index < options.size(); ++index) {
    const std::string_view option = trim(options[index]);
    for (const std::string_view flag : {"-D", "--define-macro"}) {
      if (!option.starts_with(flag)) continue;
      std::string_view definition = option.substr(flag.size());
      if (definition.starts_with('=')) definition.remove_prefix(1);
      if (definition.empty() && index + 1 < options.size()) definition = options[index + 1];
      definitions.push_back(trim(definition));
    }
  }
  return definitions;
}

/// NVRTC has no push_macro, but a definition from the options is known, and so can be repeated.
std::string definition_line(std::string_view definition) {
  const std::size_t equals = definition.find('=');
  const std::string_view value = equals != std::string_view::npos ? definition.substr(equals + 1) : "1";
  return text("#define {} {}\n", definition.substr(0, equals), value);
}

}  // namespace

std::string Speller::fill(std::string_view pattern) {
  return fill_placeholders(pattern, spec_->declaration(), [this](std::size_t index) { return spell(index); });
}

std::string Speller::fill_option(std::string_view pattern) {
  return kjit::fill_option(pattern, spec_->declaration(), [this](std::size_t index) { return spell(index); });
}

std::string Speller::spell(std::size_t index) {
  const Param& param = spec_->declaration().params[index];
  const std::int64_t value = spec_->values()[index];
  if (param.kind() == ParamKind::kDType) return std::string(spell(static_cast<DType>(value)));
  if (param.kind() == ParamKind::kChoice) return param.spelling(value);
  std::string number = param.format(value);
  if (param.kind() != ParamKind::kFloat) return number;
  number += number.find_first_of(".e") == std::string::npos ? ".0f" : "f";
  return number.starts_with('-') ? "(" + number + ")" : number;
}

std::string_view Speller::spell(DType dtype) {
  const DTypeNames& names = *find_dtype(dtype);
  if (names.toolkit_header.empty()) return names.type;
  const DTypeSpelling spelling = spec_->declaration().dtypes;
  if (spelling == DTypeSpelling::kByIncludes && sources_->contains(names.toolkit_header)) return names.toolkit_type;
  const bool is_toolkit = spelling == DTypeSpelling::kToolkit;
  const std::string_view own = is_microscaling(dtype) ? kMicroscalingHeader : kFloatsHeader;
  const std::string_view header = is_toolkit ? names.toolkit_header : own;
  if (std::ranges::find(headers_, header) == headers_.end()) headers_.push_back(header);
  return is_toolkit ? names.toolkit_type : names.type;
}

std::string write_unit(SourceSet& sources, std::span<const std::string> options,
                       std::span<const std::string_view> headers, std::span<const std::string> fields) {
  const std::string signature = signature_source(fields);
  const std::string body = text("#include <{}>\n", sources.files().front().name);
  const std::size_t templates_files = sources.files().size();
  std::string floats;
  for (const std::string_view header : headers) {
    sources.include(header);
    floats += text("#include <{}>\n", header);
  }

  std::vector<std::string_view> macros(sources.macros().begin(), sources.macros().end());
  std::string hide;
  std::string restore;
  for (const std::string_view definition : definitions_in(options)) {
    const std::string_view name = macros.emplace_back(definition.substr(0, definition.find_first_of("=(")));
    const auto clashes = [&](const Source& file) { return uses(file.text, name); };
    if (!uses(signature, name) && std::ranges::none_of(sources.files().subspan(templates_files), clashes)) continue;
    hide += text("#undef {}\n", name);
    restore += definition_line(definition);
  }
  // The order is part of the key, so it changes only for a template that needs it to.
  const auto clashes = [&](std::string_view name) { return uses(signature, name); };
  if (hide.empty() && std::ranges::none_of(macros, clashes)) return floats + body + signature;

  std::string unit = hide + floats + signature + restore + body;
  // The compiler reads name expressions after the unit's last line.
  const std::string expression = signature_expression("");
  for (const std::string_view name : macros) {
    if (uses(expression, name)) unit += text("#undef {}\n", name);
  }
  return unit;
}

}  // namespace kjit
