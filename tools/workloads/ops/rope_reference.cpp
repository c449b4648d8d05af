#include "workloads/ops/rope_reference.hpp"

#include <cmath>
#include <vector>

namespace kjit::workloads {
namespace {

std::vector<Interval> normalized(const RopeReference& reference, std::span<const double> head,
                                 std::span<const double> weight) {
  const FloatFormat& format = *reference.format;
  const auto size = static_cast<double>(head.size());
  double squares = 0;
  for (const double value : head) squares += value * value;
  const double inverse_rms = 1 / std::sqrt(squares / size + reference.eps);
  // The sum takes `size` operations and the mean with eps three, whose errors the root halves. CUDA's rsqrtf is within
  // 2 ulp, which is 4 units. Then come the gain's addition and two products.
  const double error = ((size + 3) / 2 + 4 + 3) * kUnit;

  std::vector<Interval> values(head.size());
  for (std::size_t index = 0; index < head.size(); ++index) {
    const double value = head[index];
    values[index] = {value, value};
    if (reference.norm == ops::Norm::kNone) continue;
    const double gain = weight[index] + (reference.norm == ops::Norm::kGemma ? 1 : 0);
    values[index] = widened(values[index] * (inverse_rms * gain), error);
    if (reference.rounds_norm) values[index] = rounded(format, values[index]);
  }
  return values;
}

}  // namespace

std::vector<Interval> RopeReference::operator()(std::span<const double> head, std::span<const double> weight,
                                                std::span<const double> angles) const {
  std::vector<Interval> values = normalized(*this, head, weight);
  const auto product = [&](Interval value, double factor) {
    return rounds_products ? rounded(*format, value * factor) : widened(value * factor, kUnit);
  };
  const std::size_t pairs = angles.size() / 2;
  for (std::size_t pair = 0; pair < pairs; ++pair) {
    Interval& first = values[is_neox ? pair : 2 * pair];
    Interval& second = values[is_neox ? pair + pairs : 2 * pair + 1];
    const Interval a = first;
    const Interval b = second;
    const double cosine = angles[pair];
    const double sine = angles[pairs + pair];
    first = product(a, cosine) + product(b, -sine);
    second = product(b, cosine) + product(a, sine);
  }
  return values;
}

std::uint32_t quantized(double value, float scale, DType dtype, DType kv_dtype, ops::Arithmetic arithmetic) {
  const FloatFormat& kv_format = FloatFormat::of(kv_dtype);
  if (arithmetic == ops::Arithmetic::kKjit) return kv_format.nearest(static_cast<float>(value) / scale);
  const FloatFormat& format = FloatFormat::of(dtype);
  const auto round = [&](float exact) { return static_cast<float>(format.decode(format.nearest(exact))); };
  const float quotient = round(static_cast<float>(value) / round(scale));
  // Half a number needs no saturating. The code after the largest is NaN in e4m3, and infinity in e5m2.
  const std::uint32_t code = kv_format.nearest(quotient);
  const bool overflows =
      std::fabs(2 * kv_format.decode(kv_format.nearest(quotient / 2))) > std::fabs(kv_format.decode(code)) &&
      std::fabs(quotient) > 1;
  return overflows ? code + 1 : code;
}

}  // namespace kjit::workloads
