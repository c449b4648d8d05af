#include "kjit/template.hpp"

#include <algorithm>
#include <atomic>
#include <bit>
#include <utility>

#include "base/files.hpp"
#include "base/format.hpp"
#include "base/home.hpp"
#include "base/strings.hpp"
#include "base/text_file.hpp"
#include "spec/builtin.hpp"
#include "spec/expression.hpp"
#include "spec/nvcc_options.hpp"
#include "spec/placeholders.hpp"
#include "spec/signature.hpp"
#include "spec/tunables.hpp"

namespace kjit {
namespace {

/// Options that would let the compiler read files outside the key, or build for another target than the key's.
constexpr std::array<std::string_view, 12> kReservedOptions{
    "-I",       "--include-path",  "-isystem", "-include",   "--pre-include", "-arch", "--gpu-architecture",
    "-gencode", "--generate-code", "-code",    "--gpu-code", "--use-pch"};

template <class... Args>
[[noreturn]] void reject(const Declaration& declaration, fmt::format_string<const Args&...> pattern,
                         const Args&... args) {
  fail(ErrorKind::kInvalidArgument, "{}: {}", declaration.name, printable(text(pattern, args...)));
}

void validate_params(const Declaration& declaration) {
  const std::vector<Param>& params = declaration.params;
  if (params.size() > Spec::kMaxParams)
    reject(declaration, "has {} parameters; the most is {}", params.size(), Spec::kMaxParams);
  for (std::size_t index = 0; index < params.size(); ++index) {
    const Param& param = params[index];
    if (param_index(declaration, param.name()) != index) reject(declaration, "declares {} twice", param.name());
    if (param.name() == "pdl" && param.kind() != ParamKind::kBoolean) reject(declaration, "pdl must be a boolean");
    if (const auto value = param.default_value()) {
      if (const Support support = param.check(*value); !support)
        reject(declaration, "the default {}", support.reason());
    }
    if (param.default_param().empty()) continue;
    const std::size_t other = param_index(declaration, param.default_param());
    if (other >= index || params[other].kind() != param.kind() || param.kind() == ParamKind::kChoice) {
      reject(declaration, "{} can default only to an earlier integer, float, boolean or dtype of its own kind",
             param.name());
    }
    if (!params[other].candidates().empty()) {
      reject(declaration, "{} can't default to {}, since it would not follow that one's tuning", param.name(),
             params[other].name());
    }
  }
}

/// A parameter may give an option's value or a macro's, but not the option's name, which is checked once and here.
void validate_option(const Declaration& declaration, std::string_view option) {
  option = trim(option);
  if (std::ranges::any_of(kReservedOptions, [&](std::string_view start) { return option.starts_with(start); })) {
    reject(declaration, "option '{}' would bypass the cache key; use include_dirs, #include or a target", option);
  }
  if (option.starts_with("-D")) return;
  fill_option(option.substr(0, option.find('=')), declaration, [&](std::size_t index) {
    if (const Param& param = declaration.params[index]; param.kind() == ParamKind::kChoice) {
      reject(declaration, "option '{}' has the choice {} in its name; a choice can only follow the =", option,
             param.name());
    }
    return std::string();
  });
}

void validate_tuning(const Declaration& declaration) {
  const std::vector<std::string>& sizes = declaration.tuned_by;
  if (sizes.size() > Template::kMaxTunedBy || !std::ranges::all_of(sizes, is_identifier)) {
    reject(declaration, "tuned_by takes at most {} names of sizes", Template::kMaxTunedBy);
  }
  if (!sizes.empty() && !is_tunable(declaration)) reject(declaration, "tuned_by needs a tunable parameter");
}

/// Gives a rule that is stated as a condition its test, and if need be its sentence.
void complete(Rule& rule, const Declaration& declaration) {
  if (rule.refuses || rule.condition.empty()) return;
  Tokens tokens(declaration.name + ": rule", rule.condition);
  const Expression holds(tokens, declaration);
  tokens.expect_end();
  if (rule.sentence.empty()) rule.sentence = "needs " + rule.condition;
  rule.refuses = [holds](const Spec& spec) {
    try {
      return holds.real(spec.values().data()) == 0;
    } catch (const Error&) {
      return true;  // As for a division by zero.
    }
  };
}

void validate(Declaration& declaration) {
  if (!is_identifier(declaration.name)) {
    fail(ErrorKind::kInvalidArgument, "template name '{}' is not an identifier", excerpt(declaration.name));
  }
  if (declaration.file.empty() == declaration.source.empty()) reject(declaration, "give either a file or a source");
  if (declaration.entries.empty()) reject(declaration, "give at least one entry point");
  validate_params(declaration);
  validate_tuning(declaration);
  validate_fields(declaration);

  const auto try_placeholders = [&](std::string_view pattern) {
    fill_placeholders(pattern, declaration, [](std::size_t) { return std::string(); });
  };
  std::ranges::for_each(declaration.entries, try_placeholders);
  for (Rule& rule : declaration.rules) {
    complete(rule, declaration);
    if (!rule.refuses) reject(declaration, "the rule '{}' has no test", rule.sentence);
    try_placeholders(rule.sentence);
  }
  for (const std::string_view define : declaration.defines) {
    if (!is_identifier(define.substr(0, define.find('='))))
      reject(declaration, "define '{}' is not NAME or NAME=value", define);
    try_placeholders(define);
  }
  for (const std::string& option : declaration.options) validate_option(declaration, option);
  if (const std::string language = translate_options(declaration.options).language;
      language != "-std=c++20" && language != "-std=c++17") {
    reject(declaration, "option '{}' can't be given; templates are compiled as C++20 or C++17", language);
  }
}

std::shared_ptr<const Declaration> adopt(Declaration declaration) {
  validate(declaration);
  // A file that isn't here stays relative, to be looked for along the kernel path.
  std::error_code error;
  declaration.file = expand_home(declaration.file);
  if (std::filesystem::exists(declaration.file, error)) declaration.file = absolute_path(declaration.file);
  for (std::filesystem::path& dir : declaration.include_dirs) dir = absolute_path(expand_home(dir));
  return std::make_shared<const Declaration>(std::move(declaration));
}

std::uint64_t next_id() {
  static std::atomic<std::uint64_t> last{0};
  return ++last;
}

/// The value of a parameter that was left out, given those before it.
[[gnu::always_inline]] inline std::int64_t default_of(const Declaration& declaration, std::size_t index,
                                                      const Spec& earlier) {
  const Param& param = declaration.params[index];
  if (const auto value = param.default_value()) return *value;
  if (param.default_param().empty()) reject(declaration, "{} is missing; it is {}", param.name(), param.allowed());
  return earlier[param.default_param()];
}

/// Drops the spaces that people put around "=" and ",".
std::string tighten(std::string_view assignments) {
  std::string tight;
  for (const std::string_view word : split(assignments, kSpaces)) {
    const bool joins =
        tight.empty() || tight.ends_with('=') || tight.ends_with(',') || word.starts_with('=') || word.starts_with(',');
    if (!joins) tight += ' ';
    tight += word;
  }
  return tight;
}

/// 64,128 and 64,512 are lists. These are not likely to be: 4,096 has an item with a leading zero, the digits of
/// 262,144 make a power of two, and those of 12,288 a small multiple of 1024.
void refuse_thousands(const Declaration& declaration, std::string_view word, std::span<const std::string_view> items) {
  const auto is_padded = [](std::string_view item) { return item.size() > 1 && item.starts_with('0'); };
  if (std::ranges::any_of(items.subspan(1), is_padded)) {
    reject(declaration, "{} has a list item with a leading zero; commas separate values, so write 4096, not 4,096",
           word);
  }
  const auto is_group = [](std::string_view item) { return item.size() == 3; };
  if (items.size() < 2 || items.front().size() > 3 || !std::ranges::all_of(items.subspan(1), is_group)) return;
  std::string digits;
  for (const std::string_view item : items) digits += item;
  const auto number = static_cast<std::uint64_t>(parse_integer(digits).value_or(0));
  if (std::has_single_bit(number) || (number > 0 && number < 64'000 && number % 1024 == 0)) {
    reject(declaration, "{} could be one number or a list; write {} for the number, or the list in another order", word,
           digits);
  }
}

/// The values given for each parameter, none for one that was left out.
std::vector<std::vector<std::int64_t>> read_lists(const Declaration& declaration, std::string_view assignments) {
  std::vector<std::vector<std::int64_t>> lists(declaration.params.size());
  const std::string tight = tighten(assignments);
  for (const std::string_view word : split(tight, " ")) {
    const auto equals = word.find('=');
    const auto values = equals != std::string_view::npos ? split(word.substr(equals + 1), ",") : split("", "");
    if (values.empty()) reject(declaration, "'{}' is not name=value", word);
    const std::size_t index = param_index(declaration, word.substr(0, equals));
    if (!lists[index].empty()) reject(declaration, "{} is given twice", word.substr(0, equals));
    if (declaration.params[index].kind() == ParamKind::kInteger) refuse_thousands(declaration, word, values);
    try {
      for (const std::string_view value : values) lists[index].push_back(declaration.params[index].parse(value));
    } catch (const Error& error) {
      reject(declaration, "{}", error.what());
    }
  }
  return lists;
}

}  // namespace

Rule Rule::declared(std::string_view text) {
  // A condition has colons only in a choice's scoped name, and no space after those.
  const std::size_t colon = std::min(text.find(": "), text.size());
  return {.sentence = std::string(trim(text.substr(std::min(colon + 1, text.size())))),
          .refuses = {},
          .condition = std::string(trim(text.substr(0, colon)))};
}

DTypeSpelling parse_dtype_spelling(std::string_view word) {
  if (word == "prelude") return DTypeSpelling::kPrelude;
  if (word == "toolkit") return DTypeSpelling::kToolkit;
  if (word == "auto") return DTypeSpelling::kByIncludes;
  fail(ErrorKind::kInvalidArgument, "dtypes is '{}', expected auto, prelude or toolkit", excerpt(word));
}

Template builtin_template(Declaration declaration) {
  Template made(std::move(declaration));
  made.id_ |= kBuiltinBit;
  return made;
}

Template::Template(Declaration declaration) : declaration_(adopt(std::move(declaration))), id_(next_id()) {}

[[gnu::hot]] Spec Template::bind(std::span<const Value> values) const {
  const std::vector<Param>& params = declaration_->params;
  if (values.size() > params.size()) reject(*declaration_, "takes {} values, not {}", params.size(), values.size());
  Spec spec(*declaration_, id_);
  std::size_t index = 0;
  try {
    for (; index < values.size(); ++index) spec.values_[index] = params[index].encode(values[index]);
  } catch (const Error& error) {
    reject(*declaration_, "{}", error.what());
  }
  for (; index < params.size(); ++index) spec.values_[index] = default_of(*declaration_, index, spec);
  return spec;
}

Spec Template::bind_encoded(std::span<const std::int64_t> values) const {
  const std::size_t count = declaration_->params.size();
  if (values.size() != count) reject(*declaration_, "takes {} values, not {}", count, values.size());
  Spec spec(*declaration_, id_);
  std::ranges::copy(values, spec.values_.begin());
  return spec;
}

Spec Template::parse(std::string_view assignments) const {
  const std::vector<Spec> specs = expand(assignments);
  if (specs.size() > 1) reject(*declaration_, "expected one value for each parameter, not a list");
  return specs.front();
}

std::vector<Spec> Template::expand(std::string_view assignments) const {
  std::vector<Spec> specs{bind_encoded(std::vector<std::int64_t>(declaration_->params.size()))};
  for (std::size_t index = 0; const std::vector<std::int64_t>& list : read_lists(*declaration_, assignments)) {
    if (specs.size() * list.size() > kMaxExpansion) {
      reject(*declaration_, "the lists expand to more than {} specializations", kMaxExpansion);
    }
    std::vector<Spec> longer;
    for (Spec spec : specs) {
      for (const std::int64_t value : list.empty() ? std::vector{default_of(*declaration_, index, spec)} : list) {
        spec.values_[index] = value;
        longer.push_back(spec);
      }
    }
    specs = std::move(longer);
    ++index;
  }
  return specs;
}

}  // namespace kjit
