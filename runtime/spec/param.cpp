#include "kjit/param.hpp"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <utility>

#include "base/format.hpp"
#include "base/strings.hpp"
#include "base/text_file.hpp"
#include "spec/dtype.hpp"

namespace kjit {
namespace {

using Limits = std::numeric_limits<std::int64_t>;

std::string_view noun(ParamKind kind) {
  switch (kind) {
    case ParamKind::kInteger:
      return "an integer";
    case ParamKind::kBoolean:
      return "a boolean";
    case ParamKind::kDType:
      return "a dtype";
    case ParamKind::kFloat:
      return "a float";
    case ParamKind::kChoice:
      break;
  }
  return "a word";
}

/// In the order of ParamKind.
constexpr std::array<std::string_view, 5> kKindWords{"integer", "boolean", "dtype", "choice", "float"};

/// "kSum" or "Mode::kSum".
bool is_name(std::string_view word) {
  for (std::size_t end = word.find("::"); end != std::string_view::npos; end = word.find("::")) {
    if (!is_identifier(word.substr(0, end))) return false;
    word.remove_prefix(end + 2);
  }
  return is_identifier(word);
}

/// Splits at the commas that no bracket encloses. Empty if the brackets don't pair.
std::vector<std::string> split_types(std::string_view list) {
  std::vector<std::string> types(1);
  int depth = 0;
  for (const char c : list) {
    depth += c == '<' || c == '(' || c == '[' ? 1 : c == '>' || c == ')' || c == ']' ? -1 : 0;
    if (depth < 0) return {};
    if (c == ',' && depth == 0) {
      types.emplace_back();
    } else {
      types.back() += c;
    }
  }
  return depth == 0 ? types : std::vector<std::string>();
}

/// Whether it could be one template argument, and can't be anything more.
bool is_type(std::string_view type) {
  constexpr std::string_view kMarks = " :<>()[],*&+-.";
  const auto allowed = [&](char c) { return is_word_character(c) || kMarks.find(c) != std::string_view::npos; };
  return !type.empty() && std::ranges::all_of(type, allowed) && split_types(type).size() == 1;
}

/// A type's words, joined by underscores.
std::string label_of(std::string_view type) {
  if (is_name(type)) return std::string(type);
  std::string label;
  for (const std::string_view word : split(type, " :<>()[],*&+-.")) label.append(label.empty() ? "" : "_").append(word);
  return label;
}

std::optional<std::int64_t> parse_float(std::string_view text) {
  double real = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), real);
  return error == std::errc() && end == text.end() ? std::optional(Value(real).number) : std::nullopt;
}

}  // namespace

Param::Param(std::string name, ParamKind kind, std::vector<std::string> words)
    : name_(std::move(name)), kind_(kind), words_(std::move(words)) {
  if (!is_identifier(name_))
    fail(ErrorKind::kInvalidArgument, "parameter name '{}' is not an identifier", excerpt(name_));
  if ((kind_ == ParamKind::kChoice) == words_.empty()) {
    fail(ErrorKind::kInvalidArgument, "parameter {}: a choice, and only a choice, lists identifiers or types", name_);
  }
  if (kind_ == ParamKind::kBoolean) values_ = {1, 0};
  if (kind_ == ParamKind::kDType) {
    for (const DTypeNames& names : all_dtypes()) values_.push_back(static_cast<std::int64_t>(names.dtype));
  }
  for (std::string& word : words_) {
    const std::size_t equals = word.find('=');
    const std::string& type = spellings_.emplace_back(trim(std::string_view(word).substr(equals + 1)));
    const std::string label = equals != std::string::npos ? std::string(trim(word.substr(0, equals))) : label_of(type);
    if (!is_type(type) || !is_name(label)) {
      fail(ErrorKind::kInvalidArgument, "parameter {}: a choice lists identifiers, types or LABEL=TYPE, not '{}'",
           name_, excerpt(word));
    }
    word = label;
    const auto first = static_cast<std::size_t>(std::ranges::find(words_, label) - words_.begin());
    if (spellings_[first] != type) {
      fail(ErrorKind::kInvalidArgument, "parameter {}: '{}' and '{}' both go by {}; give one a label, as LABEL=TYPE",
           name_, spellings_[first], type, label);
    }
    values_.push_back(std::ssize(values_));
  }
}

Param Param::declared(std::string_view text) {
  constexpr std::string_view kSeparators = ":, \t";
  const std::string_view head = text.substr(0, text.find('@'));
  const std::vector<std::string_view> parts = split(head, kSeparators);
  if (parts.size() == 1 && parts[0] == "pdl" && head == text) return pdl();
  const auto* kind = parts.size() > 1 ? std::ranges::find(kKindWords, parts[1]) : kKindWords.end();
  if (kind == kKindWords.end()) {
    fail(ErrorKind::kInvalidArgument,
         "parameter '{}' is not NAME:integer, NAME:float, NAME:boolean, NAME:dtype, NAME:choice:WORD,WORD or pdl",
         excerpt(text));
  }
  // Any separator will do between plain identifiers.
  std::vector<std::string> words(parts.begin() + 2, parts.end());
  if (!words.empty() && (head.find("::") != std::string_view::npos || !std::ranges::all_of(words, is_identifier))) {
    const std::string_view list = head.substr(static_cast<std::size_t>(parts[2].data() - head.data()));
    words = split_types(list);
    if (words.empty()) words.emplace_back(list);
  }
  Param param{std::string(parts[0]), static_cast<ParamKind>(kind - kKindWords.begin()), std::move(words)};
  if (head == text) return param;

  std::vector<Value> candidates;
  for (const std::string_view word : split(text.substr(head.size() + 1), ", \t")) {
    Value& value = candidates.emplace_back(word);
    value.number = param.parse(word);
    value.kind = param.kind_;
  }
  return param.tunable(candidates);
}

std::string Param::declaration() const {
  if (name_ == "pdl") return name_;
  std::string declared = text("{}:{}", name_, kKindWords.at(static_cast<std::size_t>(kind_)));
  for (std::size_t index = 0; index < words_.size(); ++index) {
    declared += (index == 0 ? ':' : ',') + words_[index];
    if (spellings_[index] != words_[index]) declared += '=' + spellings_[index];
  }
  for (char mark = '@'; const std::int64_t value : candidates()) declared += std::exchange(mark, ',') + format(value);
  return declared;
}

Param Param::range(std::int64_t least, std::int64_t most) const {
  if (kind_ != ParamKind::kInteger || least > most) {
    fail(ErrorKind::kInvalidArgument, "parameter {}: range({}, {}) needs an integer, and the least value first", name_,
         least, most);
  }
  Param narrowed = *this;
  narrowed.least_ = least;
  narrowed.most_ = most;
  return narrowed;
}

Param Param::multiple_of(std::int64_t step) const {
  if (kind_ != ParamKind::kInteger || step < 1) {
    fail(ErrorKind::kInvalidArgument, "parameter {}: multiple_of({}) needs an integer, and a step from 1", name_, step);
  }
  Param narrowed = *this;
  narrowed.step_ = step;
  return narrowed;
}

Param Param::one_of(std::initializer_list<Value> values) const { return one_of(std::span(values)); }

Param Param::one_of(std::span<const Value> values) const {
  if (values.empty()) fail(ErrorKind::kInvalidArgument, "parameter {}: one_of needs a value", name_);
  Param narrowed = *this;
  narrowed.values_.clear();
  for (const Value& value : values) narrowed.values_.push_back(encode(value));
  return narrowed;
}

Param Param::defaults_to(Value value) const {
  Param changed = *this;
  changed.default_ = encode(value);
  changed.default_param_.clear();
  return changed;
}

Param Param::defaults_like(std::string other) const {
  Param changed = *this;
  changed.default_.reset();
  changed.default_param_ = std::move(other);
  return changed;
}

Param Param::tunable(std::initializer_list<Value> candidates) const { return tunable(std::span(candidates)); }

Param Param::tunable(std::span<const Value> candidates) const {
  if (candidates.empty() || name_ == "pdl") {
    fail(ErrorKind::kInvalidArgument, "parameter {}: tunable needs a candidate, and a parameter other than pdl", name_);
  }
  Param changed = one_of(candidates);
  changed.tunable_ = true;
  for (const std::int64_t value : changed.values_) {
    if (std::ranges::count(changed.values_, value) > 1) {
      fail(ErrorKind::kInvalidArgument, "parameter {}: the candidate {} is given twice", name_, format(value));
    }
  }
  return default_ ? changed : changed.defaults_to(candidates.front());
}

std::string Param::allowed() const {
  if (!values_.empty()) return join(values_, [this](std::int64_t value) { return format(value); }, " or ");
  if (kind_ == ParamKind::kFloat) return "a finite float";
  std::string words = step_ > 1 ? text("a multiple of {}", step_) : "an integer";
  if (least_ != Limits::min()) words += text(" from {}", least_);
  if (most_ != Limits::max()) words += text(" {} {}", least_ != Limits::min() ? "to" : "up to", most_);
  return words;
}

Support Param::check(std::int64_t value) const {
  if (kind_ == ParamKind::kBoolean && value == kByTarget) return Support::yes();
  const bool listed = values_.empty() || std::ranges::find(values_, value) != values_.end();
  const bool finite = kind_ != ParamKind::kFloat || std::isfinite(std::bit_cast<double>(value));
  if (listed && finite && value >= least_ && value <= most_ && value % step_ == 0) return Support::yes();
  return Support::no(text("{}={} is not {}", name_, format(value), allowed()));
}

std::int64_t Param::encode_word(const Value& value) const {
  if (kind_ == ParamKind::kFloat && value.kind == ParamKind::kInteger) {
    return Value(static_cast<double>(value.number)).number;
  }
  if (value.kind != kind_)
    fail(ErrorKind::kInvalidArgument, "{} takes {}, not {}", name_, noun(kind_), noun(value.kind));
  for (const std::vector<std::string>* list : {&words_, &spellings_}) {
    if (const auto found = std::ranges::find(*list, value.word); found != list->end()) return found - list->begin();
  }
  fail(ErrorKind::kInvalidArgument, "{}={} is not {}", name_, excerpt(value.word), allowed());
}

std::int64_t Param::parse(std::string_view text) const {
  std::optional<std::int64_t> value;
  switch (kind_) {
    case ParamKind::kInteger:
      value = parse_integer(text);
      break;
    case ParamKind::kBoolean:
      value = default_ == kByTarget && text == "auto" ? std::optional(kByTarget)
                                                      : std::optional<std::int64_t>(parse_boolean(text));
      break;
    case ParamKind::kDType:
      try {
        value = encode(parse_dtype(text));
      } catch (const Error&) {
        value.reset();  // Our own message lists only the dtypes that this parameter takes.
      }
      break;
    case ParamKind::kFloat:
      value = parse_float(text);
      break;
    case ParamKind::kChoice:
      value = encode(text);
      break;
  }
  if (!value) {
    fail(ErrorKind::kInvalidArgument, "{}={} is not {}{}", name_, excerpt(text), allowed(),
         kind_ == ParamKind::kInteger ? ", written in plain decimal digits" : "");
  }
  return *value;
}

std::string Param::format(std::int64_t value) const {
  if (kind_ == ParamKind::kBoolean && value == kByTarget) return "auto";
  if (kind_ == ParamKind::kBoolean) return value != 0 ? "true" : "false";
  if (kind_ == ParamKind::kDType) return std::string(name_of(static_cast<DType>(value)));
  if (kind_ == ParamKind::kFloat) return text("{}", static_cast<float>(std::bit_cast<double>(value)));
  if (value >= 0 && value < std::ssize(words_)) return words_[static_cast<std::size_t>(value)];
  return std::to_string(value);
}

Param integer(std::string name) { return {std::move(name), ParamKind::kInteger}; }
Param floating(std::string name) { return {std::move(name), ParamKind::kFloat}; }
Param boolean(std::string name) { return {std::move(name), ParamKind::kBoolean}; }
Param dtype(std::string name) { return {std::move(name), ParamKind::kDType}; }
Param choice(std::string name, std::vector<std::string> words) {
  return {std::move(name), ParamKind::kChoice, std::move(words)};
}

Param pdl() {
  Param param = boolean("pdl");
  param.default_ = Param::kByTarget;
  return param;
}

}  // namespace kjit
