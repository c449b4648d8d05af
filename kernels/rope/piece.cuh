#pragma once

#include <kjit/common/floats.cuh>

namespace kjit::kernels {

/// Two runs of `kRun` elements, packed in registers as they lie in memory: the two halves of some rotary pairs, or
/// their cosines and sines. Index it with constants only.
template <class T, int kRun>
struct Piece {
  static constexpr int kSize = 2 * kRun;
  static constexpr int kRunBytes = kRun * sizeof(T);

  /// `kUnit` is the bytes per access. It may span both runs only if they are adjacent.
  template <int kUnit>
  __device__ void load(const char* first, const char* second) {
#pragma unroll
    for (int byte = 0; byte < 2 * kRunBytes; byte += kUnit) {
      const Bytes<kUnit> unit = load_global<kUnit>(byte < kRunBytes ? first + byte : second + (byte - kRunBytes));
      if constexpr (kUnit >= 4) {
#pragma unroll
        for (int word = 0; word < kUnit / 4; ++word) words[byte / 4 + word] = unit.words[word];
      } else {
        put(byte, unit.words[0]);
      }
    }
  }

  template <int kUnit>
  __device__ void store(char* first, char* second) const {
#pragma unroll
    for (int byte = 0; byte < 2 * kRunBytes; byte += kUnit) {
      Bytes<kUnit> unit{};
      if constexpr (kUnit >= 4) {
#pragma unroll
        for (int word = 0; word < kUnit / 4; ++word) unit.words[word] = words[byte / 4 + word];
      } else {
        unit.words[0] = static_cast<Bytes<kUnit>::Word>(from(byte));
      }
      store_global(byte < kRunBytes ? first + byte : second + (byte - kRunBytes), unit);
    }
  }

  __device__ float operator[](int index) const {
    if constexpr (sizeof(T) == 4) {
      return __uint_as_float(words[index]);
    } else {
      return T::unpack(words[index / 2], index % 2);
    }
  }

  __device__ static Piece rounded(const float (&values)[kSize]) {
    Piece piece;
#pragma unroll
    for (int index = 0; index < kSize; index += 2)
      piece.put(index * sizeof(T), T::pack(values[index], values[index + 1]));
    return piece;
  }

  u32 words[(2 * kRunBytes + 3) / 4] = {};

 private:
  /// Bits must be put in ascending order.
  __device__ void put(int byte, u32 bits) {
    words[byte / 4] = byte % 4 == 0 ? bits : words[byte / 4] | bits << byte % 4 * 8;
  }
  __device__ u32 from(int byte) const { return words[byte / 4] >> byte % 4 * 8; }
};

}  // namespace kjit::kernels
