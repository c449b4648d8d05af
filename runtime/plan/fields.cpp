#include "plan/fields.hpp"

#include <algorithm>
#include <charconv>
#include <cmath>

#include "base/text_file.hpp"

namespace kjit {

std::optional<Field> Field::operator[](std::string_view name) const {
  if (!is_object()) reject("an object");
  const JsonValue* found = nullptr;
  for (const JsonValue& member : value_->children) {
    if (member.key != name) continue;
    if (found != nullptr && *found != member) {
      fail(ErrorKind::kInvalidArgument, "{} is given twice, with different values", path_of(name));
    }
    found = &member;
  }
  if (found == nullptr || found->kind == JsonValue::Kind::kNull) return std::nullopt;
  return Field(*found, path_of(name));
}

std::optional<Field> Field::first_of(Names names) const {
  for (const std::string_view name : names) {
    if (std::optional<Field> member = (*this)[name]) return member;
  }
  return std::nullopt;
}

bool Field::has_key(std::string_view name) const {
  return std::ranges::find(value_->children, name, &JsonValue::key) != value_->children.end();
}

std::vector<Field> Field::elements() const {
  if (value_->kind == JsonValue::Kind::kScalar) return {*this};
  std::vector<Field> fields;
  fields.reserve(value_->children.size());
  for (const JsonValue& child : value_->children) {
    fields.emplace_back(child, is_object() ? path_of(excerpt(child.key)) : text("{}[{}]", path_, fields.size()));
  }
  return fields;
}

std::vector<Field> Field::elements_of(std::string_view name) const {
  const std::optional<Field> member = (*this)[name];
  return member ? member->elements() : std::vector<Field>();
}

std::string Field::path_of(std::string_view name) const {
  return path_.empty() ? std::string(name) : text("{}.{}", path_, name);
}

Sourced<std::string> Field::word() const {
  if (value_->kind != JsonValue::Kind::kScalar) reject("a string");
  return {std::string(trim(value_->text)), source()};
}

Sourced<std::int64_t> Field::count() const {
  const std::optional<double> value = number();
  if (!value || *value < 1 || *value > kMaxCount || *value != std::floor(*value)) {
    reject(text("an integer from 1 to {}", kMaxCount));
  }
  return {static_cast<std::int64_t>(*value), source()};
}

Sourced<double> Field::fraction() const {
  const std::optional<double> value = number();
  if (!value || *value <= 0 || *value > 1) reject("a number above 0, up to 1");
  return {*value, source()};
}

Sourced<bool> Field::flag() const {
  const std::optional<bool> value = parse_boolean(trim(value_->text));
  if (!value) reject("true or false");
  return {*value, source()};
}

void Field::reject(std::string_view expected) const {
  std::string found = is_null() ? "null" : text("'{}'", excerpt(value_->text));
  if (value_->kind == JsonValue::Kind::kArray) found = "a list";
  if (is_object()) found = "an object";
  fail(ErrorKind::kInvalidArgument, "{} is {}, expected {}", path_.empty() ? "the config" : path_, found, expected);
}

std::optional<double> Field::number() const {
  const std::string_view digits = trim(value_->text);
  double value = 0;
  const auto [end, error] = std::from_chars(digits.data(), digits.data() + digits.size(), value);
  if (error != std::errc() || end != digits.data() + digits.size() || !std::isfinite(value)) return std::nullopt;
  return value;
}

std::string Field::source() const { return text("{}={}", path_, excerpt(trim(value_->text))); }

}  // namespace kjit
