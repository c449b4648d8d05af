#pragma once

// Enumerations that a key, C and Python name by words.

#include <algorithm>
#include <array>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>

#include "kjit/ops/options.hpp"
#include "kjit/param.hpp"

namespace kjit::ops {

/// In the order of the enumerators.
template <class Enum>
constexpr std::array<std::string_view, 0> kWords{};

template <>
inline constexpr std::array<std::string_view, 3> kWords<Norm>{"rms", "gemma", "none"};

template <>
inline constexpr std::array<std::string_view, 2> kWords<Arithmetic>{"kjit", "sglang"};

/// Stands for a number that is no enumerator, and which a template will therefore refuse.
inline constexpr std::string_view kUnknownWord = "unknown";

template <class Enum>
constexpr std::string_view word_of(Enum value) {
  const auto index = static_cast<std::size_t>(value);
  return index < kWords<Enum>.size() ? kWords<Enum>[index] : kUnknownWord;
}

/// A key parameter that defaults to the first enumerator.
template <class Enum>
Param choice_of(const char* name) {
  return choice(name, {kWords<Enum>.begin(), kWords<Enum>.end()}).defaults_to(kWords<Enum>.front());
}

/// A reference to a value of any such enumeration.
class Word {
 public:
  template <class Enum>
    requires std::is_same_v<std::underlying_type_t<Enum>, std::uint8_t>
  explicit Word(Enum& value) : value_(reinterpret_cast<std::uint8_t*>(&value)), words_(kWords<Enum>) {
    static_assert(!kWords<Enum>.empty());
  }

  std::span<const std::string_view> words() const { return words_; }
  std::string_view get() const { return words_[*value_]; }

  /// Throws "op: name=text is not rms, gemma or none".
  void set(std::string_view text, const char* op, const char* name) const {
    const auto found = std::ranges::find(words_, text);
    if (found == words_.end()) fail(text, op, name);
    *value_ = static_cast<std::uint8_t>(found - words_.begin());
  }

 private:
  [[noreturn, gnu::cold]] void fail(std::string_view text, const char* op, const char* name) const {
    std::string message = std::string(op) + ": " + name + "=" + std::string(text) + " is not ";
    for (const std::string_view word : words_) {
      message.append(word == words_.front() ? "" : word == words_.back() ? " or " : ", ").append(word);
    }
    throw Error(ErrorKind::kInvalidArgument, message);
  }

  std::uint8_t* value_;
  std::span<const std::string_view> words_;
};

}  // namespace kjit::ops
