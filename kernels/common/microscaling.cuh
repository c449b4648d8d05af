#pragma once

// The element and scale types of the microscaling formats, without the toolkit's headers. They convert in software, on
// any arch.

#include <kjit/common/types.h>

namespace kjit {

/// A power of two from 2^-127 to 2^127, or NaN. Conversion from float drops the sign and rounds up, so that a block
/// which is divided by its scale stays in range, and saturates.
struct Fp8E8m0 {
  Fp8E8m0() = default;
  __device__ Fp8E8m0(float value) {
    const u32 magnitude = __float_as_uint(value) & 0x7FFFFFFF;
    const u32 exponent = magnitude <= kLeast ? 0 : (magnitude + 0x7FFFFF) >> 23;
    bits = static_cast<u8>(magnitude > 0x7F800000 ? kNan : exponent < kNan ? exponent : kNan - 1);
  }

  __device__ operator float() const {
    return __uint_as_float(bits == kNan ? 0x7FFFFFFF : bits == 0 ? kLeast : static_cast<u32>(bits) << 23);
  }

  u8 bits;

 private:
  static constexpr u32 kNan = 0xFF;
  static constexpr u32 kLeast = 0x400000;  // The bits of 2^-127, which is a subnormal float.
};

/// Two values, each 0, 0.5, 1, 1.5, 2, 3, 4 or 6 with a sign. Conversion from float rounds to the nearest, with ties to
/// even, and saturates. NaN becomes 6.
struct Fp4E2m1x2 {
  Fp4E2m1x2() = default;
  __device__ Fp4E2m1x2(float low, float high) : bits(static_cast<u8>(encode(low) | encode(high) << 4)) {}

  __device__ float low() const { return decode(bits & 0xFU); }
  __device__ float high() const { return decode(bits >> 4); }

  u8 bits;

 private:
  /// Counts the midpoints that the value has passed.
  __device__ static u32 encode(float value) {
    if (value != value) return 7;
    const float x = fabsf(value);
    const u32 code = (x > 0.25F) + (x >= 0.75F) + (x > 1.25F) + (x >= 1.75F) + (x > 2.5F) + (x >= 3.5F) + (x > 5.0F);
    return (__float_as_uint(value) >> 31) << 3 | code;
  }

  __device__ static float decode(u32 code) {
    constexpr u32 kDoubled = 0xC8643210;  // Twice each magnitude, in four bits.
    const float magnitude = 0.5F * static_cast<float>(kDoubled >> (code & 7) * 4 & 0xF);
    return (code & 8) != 0 ? -magnitude : magnitude;
  }
};

}  // namespace kjit
