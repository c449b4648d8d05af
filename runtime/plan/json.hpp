#pragma once

// JSON as Python writes it and people edit it. The parser's headers stay in json.cpp.

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "base/files.hpp"

namespace kjit {

struct JsonValue {
  enum class Kind : std::uint8_t { kNull, kScalar, kArray, kObject };

  Kind kind = Kind::kNull;
  std::string key{};                  ///< For an object's member.
  std::string text{};                 ///< A string, number or boolean alike, since people write "128" and "True" too.
  std::vector<JsonValue> children{};  ///< An object keeps a repeated key, so that a reader can refuse it.

  friend bool operator==(const JsonValue&, const JsonValue&) = default;
};

inline constexpr std::size_t kMaxJsonDepth = 64;
inline constexpr std::size_t kMaxJsonValues = 1'000'000;

/// Also takes comments, trailing commas, and Python's NaN, Infinity, True, False and None. Strings keep only their
/// ASCII. Errors name the file and the line.
JsonValue parse_json(std::string_view bytes, const Path& file);

}  // namespace kjit
