#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "kjit/dtype.hpp"

namespace kjit::workloads {

/// fp16, bf16 or fp8, from the format's definition. It rounds by searching a table of every finite value, so it shares
/// no arithmetic with the kernels.
class FloatFormat {
 public:
  explicit FloatFormat(DType dtype);
  /// One that is made once. Any thread may ask.
  static const FloatFormat& of(DType dtype);

  std::uint32_t codes() const { return 2 * sign_; }
  double decode(std::uint32_t code) const;
  /// Ties go to the even code. Past the largest value, fp8 saturates and the others reach infinity.
  std::uint32_t nearest(double value) const;

  /// Each value of the format, each midpoint and the floats on both sides of those, and a sweep over all floats.
  std::vector<float> hard_inputs() const;
  /// Empty if each code is the nearest to its input, else the first that is not.
  std::string rounding_errors(std::span<const float> inputs, std::span<const std::uint32_t> rounded) const;
  /// Likewise for the value of every code in turn.
  std::string decoding_errors(std::span<const float> decoded) const;

 private:
  bool saturates_;
  bool has_infinity_;
  std::uint32_t sign_;
  /// By code. One more than the finite ones, for what the next would be.
  std::vector<double> magnitudes_;
};

}  // namespace kjit::workloads
