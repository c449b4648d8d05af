#pragma once

// A config's fields, read so that each value remembers where it came from.

#include <cstdint>
#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "ops/model.hpp"
#include "plan/json.hpp"

namespace kjit {

/// No count or size in a config comes near it, and a product of three stays far inside 64 bits.
inline constexpr std::int64_t kMaxCount = std::int64_t{1} << 20U;

/// A value in a config. Reading it as what it is not throws, naming the field.
class Field {
 public:
  using Names = std::initializer_list<std::string_view>;

  /// The value must outlive the field.
  explicit Field(const JsonValue& value, std::string path = {}) : value_(&value), path_(std::move(path)) {}

  /// This object's member. Null counts as absent.
  std::optional<Field> operator[](std::string_view name) const;
  std::optional<Field> first_of(Names names) const;
  /// Whether the member is there, even as null.
  bool has_key(std::string_view name) const;
  /// An array's elements, or an object's members. A scalar is its own only element.
  std::vector<Field> elements() const;
  /// Those of a member, or none if it is absent.
  std::vector<Field> elements_of(std::string_view name) const;

  bool is_object() const { return value_->kind == JsonValue::Kind::kObject; }
  bool is_null() const { return value_->kind == JsonValue::Kind::kNull; }
  bool is_zero() const { return number() == 0.0; }
  const std::string& key() const { return value_->key; }
  const std::string& path() const { return path_; }
  /// What a member of this object is called in messages.
  std::string path_of(std::string_view name) const;

  Sourced<std::string> word() const;
  /// From 1 to kMaxCount.
  Sourced<std::int64_t> count() const;
  /// Above 0, up to 1.
  Sourced<double> fraction() const;
  Sourced<bool> flag() const;

  [[noreturn]] void reject(std::string_view expected) const;

 private:
  std::optional<double> number() const;
  std::string source() const;

  const JsonValue* value_;
  std::string path_;
};

}  // namespace kjit
