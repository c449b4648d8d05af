#pragma once

#include <kjit/common/types.h>

namespace kjit {

/// What one load or store moves: 1, 2, 4, 8 or 16 bytes, aligned to its size.
template <int kSize>
struct alignas(kSize) Bytes {
  using Word = u32;
  Word words[kSize / 4];
};
template <>
struct Bytes<2> {
  using Word = u16;
  Word words[1];
};
template <>
struct Bytes<1> {
  using Word = u8;
  Word words[1];
};

}  // namespace kjit
