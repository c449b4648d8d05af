#include "spec/unit.hpp"

#include <algorithm>
#include <unordered_set>
#include <vector>

#include "base/format.hpp"
#include "base/strings.hpp"
#include "spec/dtype.hpp"
#include "spec/placeholders.hpp"
#include "spec/signature.hpp"

namespace kjit {
namespace {

constexpr std::string_view kPrelude = "kjit/prelude.cuh";
constexpr std::string_view kFloatsHeader = "kjit/common/floats.cuh";
constexpr std::string_view kMicroscalingHeader = "kjit/common/microscaling.cuh";

/// The words of some code, which a macro of the same name would break. A heavy template has thousands of macros.
class Words {
 public:
  void add(std::string_view code) { unread_.push_back(code); }

  /// Names such as __device__ are left out: they belong to the toolkit, and kjit's code needs them as they are.
  bool has(std::string_view name) {
    if (name.starts_with("__") || name.starts_with("KJIT_")) return false;
    for (; !unread_.empty(); unread_.pop_back()) {
      for (std::string_view rest = unread_.back(); !rest.empty();) {
        const auto length = static_cast<std::size_t>(std::ranges::find_if_not(rest, is_word_character) - rest.begin());
        if (length > 0) words_.insert(rest.substr(0, length));
        rest.remove_prefix(std::min(rest.starts_with("//") ? rest.find('\n') : length + (length == 0), rest.size()));
      }
    }
    return words_.contains(name);
  }

 private:
  std::vector<std::string_view> unread_;
  std::unordered_set<std::string_view> words_;
};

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

/// NVRTC reads a header of its own before the unit, whose parameters have names such as T and size, but not kSize.
bool could_break_nvrtc(std::string_view macro) {
  const bool is_constant = macro.size() > 1 && macro[0] == 'k' && macro[1] >= 'A' && macro[1] <= 'Z';
  return macro == "T" || (!macro.empty() && macro[0] >= 'a' && macro[0] <= 'z' && !is_constant);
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
  const DTypeSpelling spelling = spec_->declaration().dtypes;
  // Under NVRTC, int64_t is not the `long` that it is on the host.
  if (spelling == DTypeSpelling::kByIncludes ? sources_->includes_standard_header()
                                             : spelling == DTypeSpelling::kToolkit) {
    if (dtype == DType::kInt64) return "long long";
    if (dtype == DType::kUint64) return "unsigned long long";
  }
  if (names.toolkit_header.empty()) return names.type;
  if (spelling == DTypeSpelling::kByIncludes && sources_->contains(names.toolkit_header)) return names.toolkit_type;
  const bool is_toolkit = spelling == DTypeSpelling::kToolkit;
  const std::string_view own = is_microscaling(dtype) ? kMicroscalingHeader : kFloatsHeader;
  const std::string_view header = is_toolkit ? names.toolkit_header : own;
  if (std::ranges::find(headers_, header) == headers_.end()) headers_.push_back(header);
  return is_toolkit ? names.toolkit_type : names.type;
}

std::string write_unit(SourceSet& sources, std::vector<std::string>& options, std::span<const std::string_view> headers,
                       std::span<const std::string> fields) {
  const std::string signature = signature_source(fields, std::ranges::count(options, "-std=c++17") > 0);
  const std::string body = text("#include <{}>\n", sources.files().front().name);
  std::string first;
  for (const std::string_view header : headers) {
    sources.include(header);
    first += text("#include <{}>\n", header);
  }

  Words prelude_words;
  for (const Source& file : sources.files()) {
    if (file.name.starts_with("kjit/common/")) prelude_words.add(file.text);
  }
  Words signature_words;
  signature_words.add(signature);

  // Only what a macro would break moves ahead of the template. An option's macro is then defined after it.
  bool prelude_clashes = false;
  std::vector<std::string> clashing;  // With the signature's code.
  const auto clashes = [&](std::string_view macro) {
    const bool in_prelude = prelude_words.has(macro);
    const bool in_signature = signature_words.has(macro);
    prelude_clashes |= in_prelude;
    if (in_signature) clashing.emplace_back(macro);
    return in_prelude || in_signature;
  };
  std::ranges::for_each(sources.macros(), clashes);
  std::vector<std::string> hide;
  std::string restore;
  for (const std::string_view definition : definitions_in(options)) {
    const std::string_view macro = definition.substr(0, definition.find_first_of("=("));
    std::string undefine = text("-U{}", macro);
    if ((!clashes(macro) && !could_break_nvrtc(macro)) || std::ranges::count(options, undefine) > 0) continue;
    hide.push_back(std::move(undefine));
    restore += definition_line(definition);
  }
  options.insert(options.end(), hide.begin(), hide.end());
  if (prelude_clashes && sources.contains(kPrelude)) first += text("#include <{}>\n", kPrelude);
  if (clashing.empty()) return first + restore + body + signature;

  // The compiler reads name expressions after the unit's last line.
  std::string unit = first + signature + restore + body;
  for (const std::string_view name : {"of", "codes"}) {
    if (std::ranges::count(clashing, name) > 0) unit += text("#undef {}\n", name);
  }
  return unit;
}

}  // namespace kjit
