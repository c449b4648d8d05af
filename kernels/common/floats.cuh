#pragma once

// The small floating-point types, without the toolkit's headers. Each converts to and from float, where arithmetic is
// done. They need sm_80 or later.

#include <kjit/common/ptx.cuh>
#include <kjit/common/ptx_math.cuh>

namespace kjit {

struct Fp16 {
  Fp16() = default;
  __device__ Fp16(float value) : bits(static_cast<u16>(pack(value, 0.0F))) {}
  __device__ operator float() const { return unpack(bits, false); }

  __device__ static u32 pack(float low, float high) { return pack_fp16(low, high); }
  __device__ static float unpack(u32 pair, bool high) {
    return fp16_to_float(static_cast<u16>(high ? pair >> 16 : pair));
  }

  u16 bits;
};

struct Bf16 {
  Bf16() = default;
  __device__ Bf16(float value) : bits(static_cast<u16>(pack(value, 0.0F))) {}
  __device__ operator float() const { return unpack(bits, false); }

  __device__ static u32 pack(float low, float high) { return pack_bf16(low, high); }
  __device__ static float unpack(u32 pair, bool high) { return __uint_as_float(high ? pair & 0xFFFF0000 : pair << 16); }

  u16 bits;
};

/// Conversion from float saturates to the largest finite value, and keeps NaN.
template <int kMantissaBits>
struct Fp8 {
  Fp8() = default;
  __device__ Fp8(float value) : bits(static_cast<u8>(pack(value, 0.0F))) {}

  __device__ operator float() const {
    // E5M2 is the top byte of an fp16. E4M3 moved into the same place reads 2^8 too small, and has one NaN per sign.
    if constexpr (kMantissaBits == 2) return fp16_to_float(static_cast<u16>(bits << 8));
    if ((bits & kNan) == kNan) return __uint_as_float(0x7FFFFFFF);
    return fp16_to_float(static_cast<u16>((bits & 0x80) << 8 | (bits & 0x7F) << 7)) * 256.0F;
  }

  __device__ static u16 pack(float low, float high) {
#ifdef KJIT_HAS_FP8_CONVERSION
    return kMantissaBits == 3 ? pack_fp8_e4m3(low, high) : pack_fp8_e5m2(low, high);
#else
    return static_cast<u16>(round_in_software(low) | round_in_software(high) << 8);
#endif
  }

  u8 bits;

 private:
  static constexpr u32 kNan = 0x7F;
  static constexpr int kBias = kMantissaBits == 3 ? 7 : 15;
  static constexpr float kLargest = kMantissaBits == 3 ? 448.0F : 57344.0F;

  /// Adds a power of two so large that the float's last place is the fp8's, and lets the addition do the rounding.
  __device__ static u32 round_in_software(float value) {
    if (value != value) return kNan;
    const float magnitude = fminf(fabsf(value), kLargest);
    constexpr u32 kLeastExponent = 127 + 1 - kBias;  // Subnormals share the least normal exponent.
    const u32 exponent = max(__float_as_uint(magnitude) >> 23, kLeastExponent);
    const u32 big = (exponent + 23 - kMantissaBits) << 23;
    const u32 steps = __float_as_uint(magnitude + __uint_as_float(big)) - big;
    return (__float_as_uint(value) >> 31) << 7 | (((exponent - kLeastExponent) << kMantissaBits) + steps);
  }
};

struct Fp8E4m3 : Fp8<3> {
  using Fp8::Fp8;
};

struct Fp8E5m2 : Fp8<2> {
  using Fp8::Fp8;
};

}  // namespace kjit
