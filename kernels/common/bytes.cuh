#pragma once

#include <kjit/common/types.h>

namespace kjit {

/// What one load or store moves: 1, 2, 4, 8 or 16 bytes, aligned to its size.
template <int kSize>
struct alignas(kSize) Bytes {
  u32 words[kSize / 4];
};
template <>
struct Bytes<2> {
  u16 words[1];
};
template <>
struct Bytes<1> {
  u8 words[1];
};

}  // namespace kjit
