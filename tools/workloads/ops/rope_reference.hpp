#pragma once

#include <span>
#include <vector>

#include "kjit/ops/qknorm_rope_store.hpp"
#include "workloads/floats.hpp"

namespace kjit::workloads {

/// One head's norm and RoPE, in float64.
///
/// A result must be the correct rounding of a value that fp32 arithmetic could have reached, in any order of summation.
/// That allowance is a few hundredths of the output's last place at most, unless the rotation's two products cancel.
struct RopeReference {
  const FloatFormat* format;
  ops::Norm norm;
  double eps;
  bool is_neox;
  bool rounds_norm;
  bool rounds_products;

  /// `angles` holds the cosines and then the sines.
  std::vector<Interval> operator()(std::span<const double> head, std::span<const double> weight,
                                   std::span<const double> angles) const;
};

/// The fp8 code that a cache gets for a value of `dtype`.
std::uint32_t quantized(double value, float scale, DType dtype, DType kv_dtype, ops::Arithmetic arithmetic);

}  // namespace kjit::workloads
