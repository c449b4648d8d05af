#pragma once

#include <compare>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

namespace kjit {

/// An XXH3-128 hash. It guards against accidents, not against someone who can write the cache.
struct Digest {
  std::uint64_t high = 0;
  std::uint64_t low = 0;

  static Digest of(std::string_view bytes);

  /// 32 lowercase digits, as xxh128sum prints them.
  std::string hex() const;

  friend auto operator<=>(const Digest&, const Digest&) = default;
};

/// Gives the digest of all that was appended, without keeping it.
class Hasher {
 public:
  Hasher();
  Hasher(const Hasher&) = delete;
  Hasher& operator=(const Hasher&) = delete;
  ~Hasher();

  void append(std::string_view bytes);
  Digest digest() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace kjit
