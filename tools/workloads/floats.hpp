#pragma once

// Inputs and judgments for ops that compute in fp32 and round once. A row is all of a tensor's last dimension.

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "workloads/arena.hpp"
#include "workloads/float_format.hpp"

namespace kjit::workloads {

/// The most that one fp32 operation errs by, relative to its result.
inline constexpr double kUnit = 0x1p-24;
inline constexpr double kLeastNormal = 0x1p-126;

/// Where a value may lie.
struct Interval {
  double least;
  double most;
};

inline Interval around(double exact, double error) { return {exact - error, exact + error}; }

inline Interval widened(Interval value, double relative) {
  return {value.least - std::fabs(value.least) * relative, value.most + std::fabs(value.most) * relative};
}

inline Interval operator*(Interval value, double factor) {
  return {std::min(value.least * factor, value.most * factor), std::max(value.least * factor, value.most * factor)};
}

inline Interval operator+(Interval left, Interval right) { return {left.least + right.least, left.most + right.most}; }

/// To fp32 and then to the format. Rounding keeps order, so the ends suffice.
Interval rounded(const FloatFormat& format, Interval value);

/// Gives a view of fp16, bf16 or fp32 normally distributed values, in the host copy.
void fill_normal(Arena& arena, const Tensor& view, double deviation, std::uint64_t seed);

void set_float(Arena& arena, const Tensor& view, Arena::Sizes index, float value);

/// The host copy of a row of such a view.
std::vector<double> decoded(Arena& arena, const Tensor& view, Arena::Sizes row);

/// Checks that each element of a 16-bit output on the device is the rounding of a value in its interval, and takes it
/// into the host copy. `expected` gives a row's intervals, on any thread, before that row's copy changes.
std::string accept_rows(Arena& arena, const std::string& name, const Tensor& output,
                        const std::function<std::vector<Interval>(Arena::Sizes row)>& expected);

}  // namespace kjit::workloads
