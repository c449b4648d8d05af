#pragma once

// From 16-bit values in registers to fp8, with a scale for each group of elements. Neighbouring lanes hold a group.
//
// The arithmetic is that of SGLang's kernel, which is built with fast math. So the templates that include this flush
// subnormals.

#include <kjit/fp8/params.h>

#include <kjit/common/floats.cuh>
#include <kjit/common/warp.cuh>

namespace kjit::kernels {

/// One access if the address is aligned for it, and otherwise one for each element.
template <bool kAligned, int kBytes = kWidestAccess>
__device__ __forceinline__ Bytes<kBytes> load_chunk(const char* address) {
  Bytes<kBytes> bits{};
  if constexpr (kAligned) {
    bits = load_global<kBytes>(address);
  } else {
#pragma unroll
    for (int index = 0; index < kBytes / 2; ++index)
      bits.words[index / 2] |= u32{load_global<2>(address + 2 * index).words[0]} << index % 2 * 16;
  }
  return bits;
}

template <bool kAligned, int kBytes>
__device__ __forceinline__ void store_chunk(char* address, const Bytes<kBytes>& bits) {
  if constexpr (kAligned) {
    store_global(address, bits);
  } else {
#pragma unroll
    for (int index = 0; index < kBytes; ++index)
      store_global(address + index, Bytes<1>{static_cast<u8>(bits.words[index / 4] >> index % 4 * 8)});
  }
}

/// Passes over NaN. A tree, since a small batch waits for the longest chain.
template <u32 kCount>
__device__ __forceinline__ float largest_magnitude(const float* values) {
  if constexpr (kCount == 1) {
    return fabsf(*values);
  } else {
    return fmaxf(largest_magnitude<kCount / 2>(values), largest_magnitude<kCount / 2>(values + kCount / 2));
  }
}

/// Over each `kLanes` neighbouring lanes, of a positive number. Such numbers have the order of their bits, and one or
/// two reductions of a warp's integers end sooner than four or five shuffles.
template <u32 kLanes>
__device__ __forceinline__ float group_max(float value) {
  const u32 bits = __float_as_uint(value);
  if constexpr (kLanes == kWarpSize) {
    value = __uint_as_float(warp_max(bits));
  } else if constexpr (kLanes == kWarpSize / 2) {
    const bool is_first = lane_id() < kLanes;
    const u32 first = warp_max(is_first ? bits : 0);
    const u32 second = warp_max(is_first ? 0 : bits);
    value = __uint_as_float(is_first ? first : second);
  } else {
#pragma unroll
    for (u32 distance = kLanes / 2; distance > 0; distance /= 2)
      value = fmaxf(value, __shfl_xor_sync(kAllLanes, value, distance));
  }
  return value;
}

/// Where a thread's codes and its group's scale go.
struct Fp8Place {
  char* q;
  char* scale;
};

template <u32 kGroup>
__device__ __forceinline__ char* scale_address(const Fp8Rows& out, u32 row, u32 column) {
  return out.scales + row * out.scales_stride + column / kGroup * out.group_stride;
}

/// A thread's neighbouring values, rounded to T unless `kIsRounded`, as fp8.
template <class T, u32 kGroup, u32 kElements, bool kIsRounded>
class Fp8Piece {
 public:
  /// Every lane of a group must call it.
  __device__ __forceinline__ Fp8Piece(const float (&values)[kElements], bool power_of_two) {
    constexpr float kLargest = 448.0F;
    constexpr float kLeastMagnitude = 1e-10F;
    constexpr u32 kMantissa = 0x7FFFFF;

    // Rounding keeps order, so the shuffles need not wait for each value's.
    float magnitude = largest_magnitude<kElements>(values);
    if constexpr (!kIsRounded) magnitude = T::unpack(T::pack(0.0F, magnitude), true);
    magnitude = group_max<kGroup / kElements>(fmaxf(magnitude, kLeastMagnitude));

    scale_ = __float_as_uint(__fmul_rn(magnitude, 1.0F / kLargest));
    float factor = __fmul_rn(kLargest, fast_reciprocal(magnitude));
    if (power_of_two) {
      scale_ = (scale_ + kMantissa) & ~kMantissa;
      factor = __uint_as_float(2 * __float_as_uint(1.0F) - scale_);
    }
    const auto pair = [&](u32 first) -> u32 {
      const u32 rounded = T::pack(values[first], values[first + 1]);
      const auto scaled = [&](bool high) {
        return __fmul_rn(kIsRounded ? values[first + high] : T::unpack(rounded, high), factor);
      };
      return Fp8E4m3::pack(scaled(false), scaled(true));
    };
#pragma unroll
    for (u32 word = 0; word < kElements / 4; ++word) codes_.words[word] = pair(4 * word) | pair(4 * word + 2) << 16;
  }

  /// All of a group's lanes store its scale, which is one request and needs no branch.
  template <bool kAligned>
  __device__ __forceinline__ void store(const Fp8Place& place, u32 nan_flip) const {
    store_chunk<kAligned>(place.q, codes_);
    store_global(place.scale, Bytes<4>{scale_});
    if (nan_flip != 0) replace_nans<kAligned>(place.q, nan_flip);
  }

 private:
  /// It stores again, so that numbers don't wait for the search. Only NaN's code carries into its top bit when 1 is
  /// added.
  template <bool kAligned>
  __device__ __forceinline__ void replace_nans(char* q, u32 flip) const {
    Bytes<kElements> replaced = codes_;
    u32 found = 0;
#pragma unroll
    for (u32& word : replaced.words) {
      const u32 nans = ((word & 0x7F7F7F7F) + 0x01010101) & 0x80808080;
      word ^= (nans >> 7) * flip;
      found |= nans;
    }
    if (found != 0) store_chunk<kAligned>(q, replaced);
  }

  Bytes<kElements> codes_;
  u32 scale_;
};

}  // namespace kjit::kernels
