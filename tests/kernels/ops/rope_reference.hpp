#pragma once

#include <cstdint>
#include <span>
#include <string>

#include "kernels/harness/float_format.hpp"
#include "kjit/ops/qknorm_rope_store.hpp"

namespace kjit::testing {

/// Judges one head's norm and RoPE against float64.
///
/// A result must be the correct rounding of a value that fp32 arithmetic could have reached, in any order of summation.
/// That allowance is a few hundredths of the output's last place at most, unless the rotation's two products cancel.
struct RopeReference {
  const FloatFormat* format;
  ops::Norm norm;
  double eps;
  bool is_neox;
  bool round_first;

  /// `angles` holds the cosines and then the sines. Empty if every element of `found` is right.
  std::string errors(std::span<const std::uint16_t> head, std::span<const std::uint16_t> weight,
                     std::span<const double> angles, std::span<const std::uint16_t> found) const;
};

}  // namespace kjit::testing
