#include "workloads/float_format.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <map>
#include <sstream>

namespace kjit::workloads {
namespace {

constexpr float kInfinity = std::numeric_limits<float>::infinity();

/// A prime, so that the sweep meets every pattern of low bits.
constexpr std::uint64_t kSweepStep = 16411;

bool same(double a, double b) { return std::isnan(a) ? std::isnan(b) : a == b && std::signbit(a) == std::signbit(b); }

}  // namespace

FloatFormat::FloatFormat(DType dtype)
    : saturates_(size_of(dtype) == 1), has_infinity_(dtype != fp8_e4m3), sign_(size_of(dtype) == 1 ? 0x80 : 0x8000) {
  const int mantissa_bits = dtype == fp16 ? 10 : dtype == bf16 ? 7 : dtype == fp8_e4m3 ? 3 : 2;
  const std::uint32_t per_exponent = 1U << mantissa_bits;
  const int bias = static_cast<int>(sign_ / per_exponent) / 2 - 1;
  const std::uint32_t finite = sign_ - (has_infinity_ ? per_exponent : 1);
  for (std::uint32_t code = 0; code <= finite; ++code) {
    const int exponent = static_cast<int>(code / per_exponent);
    const double fraction = static_cast<double>(code % per_exponent) / per_exponent;
    magnitudes_.push_back(exponent == 0 ? std::ldexp(fraction, 1 - bias) : std::ldexp(1 + fraction, exponent - bias));
  }
}

const FloatFormat& FloatFormat::of(DType dtype) {
  static const std::map<DType, FloatFormat> kFormats{{fp16, FloatFormat(fp16)},
                                                     {bf16, FloatFormat(bf16)},
                                                     {fp8_e4m3, FloatFormat(fp8_e4m3)},
                                                     {fp8_e5m2, FloatFormat(fp8_e5m2)}};
  return kFormats.at(dtype);
}

double FloatFormat::decode(std::uint32_t code) const {
  const std::size_t place = code & (sign_ - 1);
  double magnitude = std::numeric_limits<double>::quiet_NaN();
  if (place + 1 < magnitudes_.size()) magnitude = magnitudes_[place];
  if (place + 1 == magnitudes_.size() && has_infinity_) magnitude = std::numeric_limits<double>::infinity();
  return (code & sign_) != 0 ? -magnitude : magnitude;
}

std::uint32_t FloatFormat::nearest(double value) const {
  if (std::isnan(value)) return sign_ - 1;
  const auto last = magnitudes_.end() - (saturates_ ? 2 : 1);
  const double magnitude = std::min(std::fabs(value), *last);
  const auto above = std::lower_bound(magnitudes_.begin(), last, magnitude);
  auto code = static_cast<std::uint32_t>(above - magnitudes_.begin());
  if (code > 0) {
    const double midpoint = (above[-1] + *above) / 2;
    if (magnitude < midpoint || (magnitude == midpoint && code % 2 == 1)) --code;
  }
  return code | (std::signbit(value) ? sign_ : 0);
}

std::vector<float> FloatFormat::hard_inputs() const {
  std::vector<float> inputs{kInfinity, -kInfinity, std::numeric_limits<float>::max()};
  for (std::size_t code = 0; code + 1 < magnitudes_.size(); ++code) {
    for (const double exact : {magnitudes_[code], (magnitudes_[code] + magnitudes_[code + 1]) / 2}) {
      const auto value = static_cast<float>(exact);
      for (const float near : {std::nextafter(value, 0.0F), value, std::nextafter(value, kInfinity)}) {
        inputs.insert(inputs.end(), {near, -near});
      }
    }
  }
  for (std::uint64_t bits = 0; bits <= UINT32_MAX; bits += kSweepStep) {
    inputs.push_back(std::bit_cast<float>(static_cast<std::uint32_t>(bits)));
  }
  return inputs;
}

std::string FloatFormat::rounding_errors(std::span<const float> inputs, std::span<const std::uint32_t> rounded) const {
  if (inputs.size() != rounded.size()) return "there is not one code for each input";
  for (std::size_t index = 0; index < inputs.size(); ++index) {
    const std::uint32_t expected = nearest(inputs[index]);
    if (rounded[index] < codes() && same(decode(expected), decode(rounded[index]))) continue;
    std::ostringstream out;
    out << std::hexfloat << std::hex << inputs[index] << " became 0x" << rounded[index] << ", not 0x" << expected;
    return out.str();
  }
  return {};
}

std::string FloatFormat::decoding_errors(std::span<const float> decoded) const {
  if (decoded.size() != codes()) return "there is not one value for each code";
  for (std::uint32_t code = 0; code < codes(); ++code) {
    if (same(decode(code), decoded[code])) continue;
    std::ostringstream out;
    out << std::hexfloat << std::hex << "0x" << code << " became " << decoded[code] << ", not " << decode(code);
    return out.str();
  }
  return {};
}

}  // namespace kjit::workloads
