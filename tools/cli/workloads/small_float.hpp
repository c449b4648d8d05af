#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>

#include "kjit/dtype.hpp"

namespace kjit::cli {

/// fp16, bf16 or fp8 on the host. A NaN or an infinity decodes as a number past the largest, which no reference
/// expects.
class SmallFloat {
 public:
  explicit SmallFloat(DType dtype)
      : mantissa_bits_(dtype == fp16       ? 10
                       : dtype == bf16     ? 7
                       : dtype == fp8_e4m3 ? 3
                                           : 2),
        sign_(1 << (8 * size_of(dtype) - 1)),
        least_exponent_(2 - (sign_ >> (mantissa_bits_ + 1))),
        largest_(decode(sign_ - 1 - (dtype == fp8_e4m3 ? 1 : 1 << mantissa_bits_))) {}

  double decode(int code) const {
    const int magnitude = code & (sign_ - 1);
    const int doublings = std::max((magnitude >> mantissa_bits_) - 1, 0);  // Subnormals share the least exponent.
    const double value =
        std::ldexp(magnitude - (doublings << mantissa_bits_), least_exponent_ + doublings - mantissa_bits_);
    return (code & sign_) != 0 ? -value : value;
  }

  /// To the nearest, with ties to even. It saturates.
  std::uint16_t encode(double value) const {
    const double magnitude = std::fmin(std::fabs(value), largest_);
    const int exponent = std::max(std::ilogb(magnitude), least_exponent_);
    const long steps = std::lrint(std::ldexp(magnitude, mantissa_bits_ - exponent));
    return static_cast<std::uint16_t>(((exponent - least_exponent_) << mantissa_bits_) + steps +
                                      (std::signbit(value) ? sign_ : 0));
  }

  double rounded(double value) const { return decode(encode(value)); }

 private:
  int mantissa_bits_;
  int sign_;
  int least_exponent_;
  double largest_;
};

}  // namespace kjit::cli
