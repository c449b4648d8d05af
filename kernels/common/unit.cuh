#pragma once

#include <kjit/common/ptx.cuh>

namespace kjit::kernels {

/// Up to 16 bytes in registers. Where their number is a constant, each call is one instruction.
class Unit {
 public:
  __device__ __forceinline__ void load(const char* address, int size) {
    if (size == 16) return load_as<16>(address);
    if (size == 8) return load_as<8>(address);
    if (size == 4) return load_as<4>(address);
    if (size == 2) return load_as<2>(address);
    load_as<1>(address);
  }

  __device__ __forceinline__ void store(char* address, int size) const {
    const auto& [words] = bits_;
    if (size == 16) return store_global(address, bits_);
    if (size == 8) return store_global(address, Bytes<8>{words[0], words[1]});
    if (size == 4) return store_global(address, Bytes<4>{words[0]});
    if (size == 2) return store_global(address, Bytes<2>{static_cast<u16>(words[0])});
    store_global(address, Bytes<1>{static_cast<u8>(words[0])});
  }

  __device__ void widen_int32() { bits_.words[1] = static_cast<u32>(static_cast<i32>(bits_.words[0]) >> 31); }

 private:
  template <int kSize>
  __device__ void load_as(const char* address) {
    const Bytes<kSize> loaded = load_global<kSize>(address);
#pragma unroll
    for (int word = 0; word * 4 < kSize; ++word) bits_.words[word] = loaded.words[word];
  }

  Bytes<16> bits_{};
};

}  // namespace kjit::kernels
