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
    if (reference.round_first) values[index] = rounded(format, values[index]);
  }
  return values;
}

}  // namespace

std::vector<Interval> RopeReference::operator()(std::span<const double> head, std::span<const double> weight,
                                                std::span<const double> angles) const {
  std::vector<Interval> values = normalized(*this, head, weight);
  const auto product = [&](Interval value, double factor) {
    return round_first ? rounded(*format, value * factor) : widened(value * factor, kUnit);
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

}  // namespace kjit::workloads
