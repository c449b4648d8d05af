#pragma once

// The host's version of kernels/common/ptx_math.cuh. KJIT_HAS_FP8_CONVERSION is left undefined, so the kernels' own
// software rounding runs.

#include <algorithm>
#include <cmath>
#include <kjit/common/ptx.cuh>

namespace kjit {

inline float fast_reciprocal(float value) {
  const auto flushed = [](float x) { return std::fpclassify(x) == FP_SUBNORMAL ? std::copysign(0.0F, x) : x; };
  return flushed(1.0F / flushed(value));
}

inline float fast_exp2(float value) { return value < -126.0F ? 0.0F : std::exp2(value); }
inline float fast_divide(float dividend, float divisor) { return dividend / divisor; }
inline float fast_tanh(float value) { return std::tanh(value); }

namespace emulator {

/// To a 16-bit IEEE format. A GPU gives one NaN for all.
template <int kMantissaBits, int kBias>
u32 round_to_half(float value) {
  if (std::isnan(value)) return 0x7FFF;
  constexpr u32 kInfinity = (2 * kBias + 1) << kMantissaBits;
  const u32 sign = std::signbit(value) ? 0x8000 : 0;
  if (std::isinf(value)) return sign | kInfinity;
  const int exponent = std::max(std::ilogb(value), 1 - kBias);
  const auto steps = static_cast<u32>(std::rint(std::ldexp(std::fabs(value), kMantissaBits - exponent)));
  return sign | std::min((static_cast<u32>(exponent + kBias - 1) << kMantissaBits) + steps, kInfinity);
}

}  // namespace emulator

inline float fp16_to_float(u16 bits) {
  const int exponent = bits >> 10 & 0x1F;
  const int mantissa = bits & 0x3FF;
  float magnitude = std::ldexp(static_cast<float>(exponent == 0 ? 2 * mantissa : 0x400 + mantissa), exponent - 25);
  if (exponent == 0x1F) magnitude = mantissa == 0 ? INFINITY : NAN;
  return (bits & 0x8000) != 0 ? -magnitude : magnitude;
}

inline u32 bf16_pair_at_least(u32 pair, u32 bars) {
  const auto half = [&](u32 shift) {
    return __uint_as_float(pair >> shift << 16) >= __uint_as_float(bars >> shift << 16) ? 0xFFFFU << shift : 0;
  };
  return half(0) | half(16);
}

inline u32 pack_fp16(float low, float high) {
  return emulator::round_to_half<10, 15>(low) | emulator::round_to_half<10, 15>(high) << 16;
}

inline u32 pack_bf16(float low, float high) {
  return emulator::round_to_half<7, 127>(low) | emulator::round_to_half<7, 127>(high) << 16;
}

}  // namespace kjit
