#include "kjit/param.hpp"

#include <algorithm>
#include <array>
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
    case ParamKind::kChoice:
      break;
  }
  return "a word";
}

/// In the order of ParamKind.
constexpr std::array<std::string_view, 4> kKindWords{"integer", "boolean", "dtype", "choice"};

}  // namespace

Param::Param(std::string name, ParamKind kind, std::vector<std::string> words)
    : name_(std::move(name)), kind_(kind), words_(std::move(words)) {
  if (!is_identifier(name_))
    fail(ErrorKind::kInvalidArgument, "parameter name '{}' is not an identifier", excerpt(name_));
  if ((kind_ == ParamKind::kChoice) == words_.empty() || !std::ranges::all_of(words_, is_identifier)) {
    fail(ErrorKind::kInvalidArgument, "parameter {}: a choice, and only a choice, lists identifiers", name_);
  }
  if (kind_ == ParamKind::kBoolean) values_ = {1, 0};
  if (kind_ == ParamKind::kDType) {
    for (const DTypeNames& names : all_dtypes()) values_.push_back(static_cast<std::int64_t>(names.dtype));
  }
  for (std::int64_t index = 0; index < std::ssize(words_); ++index) values_.push_back(index);
}

Param Param::declared(std::string_view text) {
  const std::vector<std::string_view> parts = split(text, ":, \t");
  if (parts.size() == 1 && parts[0] == "pdl") return pdl();
  const auto* kind = parts.size() > 1 ? std::ranges::find(kKindWords, parts[1]) : kKindWords.end();
  if (kind == kKindWords.end()) {
    fail(ErrorKind::kInvalidArgument,
         "parameter '{}' is not NAME:integer, NAME:boolean, NAME:dtype, NAME:choice:WORD,WORD or pdl", excerpt(text));
  }
  return {std::string(parts[0]), static_cast<ParamKind>(kind - kKindWords.begin()), {parts.begin() + 2, parts.end()}};
}

std::string Param::declaration() const {
  if (name_ == "pdl") return name_;
  std::string declared = text("{}:{}", name_, kKindWords.at(static_cast<std::size_t>(kind_)));
  for (char separator = ':'; const std::string& word : words_) declared += std::exchange(separator, ',') + word;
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

std::string Param::allowed() const {
  if (!values_.empty()) return join(values_, [this](std::int64_t value) { return format(value); }, " or ");
  std::string words = step_ > 1 ? text("a multiple of {}", step_) : "an integer";
  if (least_ != Limits::min()) words += text(" from {}", least_);
  if (most_ != Limits::max()) words += text(" {} {}", least_ != Limits::min() ? "to" : "up to", most_);
  return words;
}

Support Param::check(std::int64_t value) const {
  if (kind_ == ParamKind::kBoolean && value == kByTarget) return Support::yes();
  const bool listed = values_.empty() || std::ranges::find(values_, value) != values_.end();
  if (listed && value >= least_ && value <= most_ && value % step_ == 0) return Support::yes();
  return Support::no(text("{}={} is not {}", name_, format(value), allowed()));
}

std::int64_t Param::encode_word(const Value& value) const {
  if (value.kind != kind_)
    fail(ErrorKind::kInvalidArgument, "{} takes {}, not {}", name_, noun(kind_), noun(value.kind));
  const auto found = std::ranges::find(words_, value.word);
  if (found == words_.end())
    fail(ErrorKind::kInvalidArgument, "{}={} is not {}", name_, excerpt(value.word), allowed());
  return found - words_.begin();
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
  if (value >= 0 && value < std::ssize(words_)) return words_[static_cast<std::size_t>(value)];
  return std::to_string(value);
}

Param integer(std::string name) { return {std::move(name), ParamKind::kInteger}; }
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
