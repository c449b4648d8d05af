#include "base/digest.hpp"

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "base/format.hpp"

namespace kjit {

Digest Digest::of(std::string_view bytes) {
  const XXH128_hash_t hash = XXH3_128bits(bytes.data(), bytes.size());
  return {.high = hash.high64, .low = hash.low64};
}

std::string Digest::hex() const { return text("{:016x}{:016x}", high, low); }

}  // namespace kjit
