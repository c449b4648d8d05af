#pragma once

// The encoding of keys, cache entries and worker messages. An integer, bool or enum is 8 bytes, little-endian. A string
// or vector is its length, then its contents. A struct is the fields that `fields(visitor, value)` lists, in order.

#include <bit>
#include <cstdint>
#include <cstring>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

#include "base/digest.hpp"
#include "kjit/error.hpp"

namespace kjit {

static_assert(std::endian::native == std::endian::little);

/// `T` or `const T`, so that one `fields` function serves both reading and writing.
template <class Self, class T>
concept MaybeConst = std::is_same_v<std::remove_const_t<Self>, T>;

void fields(auto& visit, MaybeConst<Digest> auto& digest) { visit(digest.high, digest.low); }

/// Appends to a string or a Hasher.
template <class Sink>
class WireWriter {
 public:
  explicit WireWriter(Sink& sink) : sink_(&sink) {}

  template <class... Values>
  void operator()(const Values&... values) {
    (put(values), ...);
  }

 private:
  template <class T>
  void put(const T& value) {
    if constexpr (std::is_integral_v<T> || std::is_enum_v<T>) {
      const auto word = static_cast<std::uint64_t>(value);
      sink_->append(std::string_view(reinterpret_cast<const char*>(&word), sizeof(word)));
    } else if constexpr (std::is_convertible_v<T, std::string_view>) {
      put(value.size());
      sink_->append(value);
    } else if constexpr (requires { value.begin(); }) {
      put(value.size());
      for (const auto& item : value) put(item);
    } else {
      fields(*this, value);
    }
  }

  Sink* sink_;
};

/// Throws kIo where the bytes run out. What it allocates is bounded by what it has read.
class WireReader {
 public:
  explicit WireReader(std::string_view bytes) : rest_(bytes) {}

  template <class... Values>
  void operator()(Values&... values) {
    (get(values), ...);
  }

  bool done() const { return rest_.empty(); }

 private:
  std::string_view take(std::uint64_t size) {
    if (size > rest_.size()) throw Error(ErrorKind::kIo, "a field runs past the end");
    const std::string_view taken = rest_.substr(0, size);
    rest_.remove_prefix(size);
    return taken;
  }

  std::uint64_t word() {
    std::uint64_t value = 0;
    std::memcpy(&value, take(sizeof(value)).data(), sizeof(value));
    return value;
  }

  template <class T>
  void get(T& value) {
    if constexpr (std::is_integral_v<T> || std::is_enum_v<T>) {
      value = static_cast<T>(word());
    } else if constexpr (std::is_convertible_v<T, std::string_view>) {
      value = take(word());
    } else if constexpr (requires { value.begin(); }) {
      for (std::uint64_t left = word(); left > 0; --left) get(value.emplace_back());
    } else {
      fields(*this, value);
    }
  }

  std::string_view rest_;
};

template <class... Values>
std::string to_wire(const Values&... values) {
  std::string bytes;
  WireWriter{bytes}(values...);
  return bytes;
}

/// The digest of what `to_wire` would give.
template <class... Values>
Digest wire_digest(const Values&... values) {
  Hasher hasher;
  WireWriter{hasher}(values...);
  return hasher.digest();
}

/// The values must start empty, and must use up the bytes.
template <class... Values>
void from_wire(std::string_view bytes, Values&... values) {
  WireReader reader(bytes);
  reader(values...);
  if (!reader.done()) throw Error(ErrorKind::kIo, "bytes are left after the last field");
}

}  // namespace kjit
