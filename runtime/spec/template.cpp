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
#include "spec/placeholders.hpp"

namespace kjit {
namespace {

/// Options that would let the compiler read files outside the key, or build for another target than the key's.
constexpr std::array<std::string_view, 7> kReservedOptions{"-I",    "--include-path",     "-include", "--pre-include",
                                                           "-arch", "--gpu-architecture", "--use-pch"};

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
      reject(declaration, "{} can default only to an earlier integer, boolean or dtype of its own kind", param.name());
    }
  }
}

void validate(const Declaration& declaration) {
  if (!is_identifier(declaration.name)) {
    fail(ErrorKind::kInvalidArgument, "template name '{}' is not an identifier", excerpt(declaration.name));
  }
  if (declaration.file.empty() == declaration.source.empty()) reject(declaration, "give either a file or a source");
  if (declaration.entries.empty()) reject(declaration, "give at least one entry point");
  validate_params(declaration);

  const auto try_placeholders = [&](std::string_view pattern) {
    fill_placeholders(pattern, declaration, [](std::size_t) { return std::string(); });
  };
  std::ranges::for_each(declaration.entries, try_placeholders);
  for (const Rule& rule : declaration.rules) {
    if (!rule.refuses) reject(declaration, "the rule '{}' has no test", rule.sentence);
    try_placeholders(rule.sentence);
  }
  for (const std::string_view define : declaration.defines) {
    if (!is_identifier(define.substr(0, define.find('='))))
      reject(declaration, "define '{}' is not NAME or NAME=value", define);
    try_placeholders(define);
  }
  for (const std::string& option : declaration.options) {
    if (std::ranges::any_of(kReservedOptions,
                            [&](std::string_view start) { return trim(option).starts_with(start); })) {
      reject(declaration, "option '{}' would bypass the cache key; use include_dirs, #include or a target", option);
    }
    if (trim(option).starts_with("-std") || trim(option).starts_with("--std"))
      reject(declaration, "option '{}' can't be given; templates are compiled as C++20", option);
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

Spec Template::parse(std::string_view assignments) const {
  const std::vector<Spec> specs = expand(assignments);
  if (specs.size() > 1) reject(*declaration_, "expected one value for each parameter, not a list");
  return specs.front();
}

std::vector<Spec> Template::expand(std::string_view assignments) const {
  std::vector<Spec> specs{Spec(*declaration_, id_)};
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
