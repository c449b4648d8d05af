#pragma once

#include <bit>
#include <concepts>
#include <cstdint>
#include <initializer_list>
#include <limits>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "kjit/dtype.hpp"
#include "kjit/error.hpp"
#include "kjit/export.h"

namespace kjit {

enum class ParamKind : std::uint8_t { kInteger, kBoolean, kDType, kChoice, kFloat };

/// One argument of a specialization. It converts from each kind's C++ type, and borrows a choice's word.
struct Value {
  template <std::integral T>
  constexpr Value(T integer) : kind(ParamKind::kInteger), number(static_cast<std::int64_t>(integer)) {}
  /// Rounded to a float, and held as the bits of the equal double.
  template <std::floating_point T>
  constexpr Value(T real)
      : kind(ParamKind::kFloat), number(std::bit_cast<std::int64_t>(static_cast<double>(static_cast<float>(real)))) {}
  constexpr Value(bool flag) : kind(ParamKind::kBoolean), number(flag ? 1 : 0) {}
  constexpr Value(DType dtype) : kind(ParamKind::kDType), number(static_cast<std::int64_t>(dtype)) {}
  constexpr Value(std::string_view choice) : kind(ParamKind::kChoice), word(choice) {}
  constexpr Value(const char* choice) : Value(std::string_view(choice)) {}

  ParamKind kind;
  std::int64_t number = 0;
  std::string_view word;
};

/// A key parameter of a template. Make one with the functions below, then narrow it:
/// `integer("width").multiple_of(8).range(8, 512)`. Every value is held as an integer, so none reaches the
/// generated source as free text.
class KJIT_API Param {
 public:
  /// The value of `pdl()` until a target decides it.
  static constexpr std::int64_t kByTarget = -1;

  Param(std::string name, ParamKind kind, std::vector<std::string> words = {});

  /// Reads "width:integer", "eps:float", "causal:boolean", "dtype:dtype", "norm:choice:rms,none" or "pdl". A tunable
  /// parameter's candidates follow an @: "block:integer@128,256".
  static Param declared(std::string_view text);
  /// The same the other way. It leaves out the limits and the default, which are no part of a key.
  std::string declaration() const;

  Param range(std::int64_t least, std::int64_t most) const;
  Param multiple_of(std::int64_t step) const;
  Param one_of(std::initializer_list<Value> values) const;
  Param one_of(std::span<const Value> values) const;
  Param defaults_to(Value value) const;
  /// Defaults to the value of an earlier parameter.
  Param defaults_like(std::string other) const;
  /// `one_of`, with the choice left to tuning. Unless it is given a default, that is the first candidate.
  Param tunable(std::initializer_list<Value> candidates) const;
  Param tunable(std::span<const Value> candidates) const;

  const std::string& name() const { return name_; }
  ParamKind kind() const { return kind_; }
  std::optional<std::int64_t> default_value() const { return default_; }
  /// The parameter named by `defaults_like`, or empty.
  const std::string& default_param() const { return default_param_; }
  /// As `encode` gives them. Empty unless it is tunable.
  std::span<const std::int64_t> candidates() const { return tunable_ ? values_ : std::span<const std::int64_t>(); }
  /// The C++ that a choice's value stands for.
  const std::string& spelling(std::int64_t value) const { return spellings_.at(static_cast<std::size_t>(value)); }

  /// The allowed values in words: "a multiple of 8 from 8 to 512".
  std::string allowed() const;
  Support check(std::int64_t value) const;

  /// The integer that stands for a value. These throw for the wrong kind; the limits are left to `check`.
  std::int64_t encode(const Value& value) const {
    return value.kind == kind_ && words_.empty() ? value.number : encode_word(value);
  }
  std::int64_t parse(std::string_view text) const;
  std::string format(std::int64_t value) const;

 private:
  friend KJIT_API Param pdl();

  std::int64_t encode_word(const Value& value) const;

  std::string name_;
  ParamKind kind_;
  bool tunable_ = false;
  std::vector<std::string> words_;
  std::int64_t least_ = std::numeric_limits<std::int64_t>::min();
  std::int64_t most_ = std::numeric_limits<std::int64_t>::max();
  std::int64_t step_ = 1;
  std::vector<std::int64_t> values_;
  std::optional<std::int64_t> default_;
  std::string default_param_;
  std::vector<std::string> spellings_;
};

KJIT_API Param integer(std::string name);
/// A finite `float`.
KJIT_API Param floating(std::string name);
KJIT_API Param boolean(std::string name);
KJIT_API Param dtype(std::string name);
/// One of a few names or types, which is pasted into the source: "kSum", "Mode::kSum", "Shape<64, 32>". Where values
/// are written as text, the last goes by "Shape_64_32", or by the label that it is given: "small=Shape<64, 32>".
KJIT_API Param choice(std::string name, std::vector<std::string> words);

/// The parameter "pdl": programmatic dependent launch, on by default from sm_90. A kernel that declares it may start
/// while its predecessor runs, and must call `kjit::pdl_wait()` before it touches global memory.
KJIT_API Param pdl();

}  // namespace kjit
