#include "kernels/ops/rope_reference.hpp"

#include <algorithm>
#include <cmath>
#include <sstream>
#include <vector>

namespace kjit::testing {
namespace {

/// The most that one fp32 operation errs by, relative to its result.
constexpr double kUnit = 0x1p-24;

struct Interval {
  double least;
  double most;
};

Interval widened(Interval value, double relative) {
  return {value.least - std::fabs(value.least) * relative, value.most + std::fabs(value.most) * relative};
}

Interval operator*(Interval value, double factor) {
  return {std::min(value.least * factor, value.most * factor), std::max(value.least * factor, value.most * factor)};
}

Interval operator+(Interval left, Interval right) { return {left.least + right.least, left.most + right.most}; }

/// To fp32 and then to the format. Rounding keeps order, so the ends suffice.
Interval rounded(const FloatFormat& format, Interval value) {
  const auto round = [&](double end) { return format.decode(format.nearest(static_cast<float>(end))); };
  return {round(value.least), round(value.most)};
}

std::vector<Interval> normalized(const RopeReference& reference, std::span<const std::uint16_t> head,
                                 std::span<const std::uint16_t> weight) {
  const FloatFormat& format = *reference.format;
  const auto size = static_cast<double>(head.size());
  double squares = 0;
  for (const std::uint16_t code : head) squares += format.decode(code) * format.decode(code);
  const double inverse_rms = 1 / std::sqrt(squares / size + reference.eps);
  // The sum takes `size` operations and the mean with eps three, whose errors the root halves. CUDA's rsqrtf is within
  // 2 ulp, which is 4 units. Then come the gain's addition and two products.
  const double error = ((size + 3) / 2 + 4 + 3) * kUnit;

  std::vector<Interval> values(head.size());
  for (std::size_t index = 0; index < head.size(); ++index) {
    const double value = format.decode(head[index]);
    values[index] = {value, value};
    if (reference.norm == ops::Norm::kNone) continue;
    const double gain = format.decode(weight[index]) + (reference.norm == ops::Norm::kGemma ? 1 : 0);
    values[index] = widened(values[index] * (inverse_rms * gain), error);
    if (reference.round_first) values[index] = rounded(format, values[index]);
  }
  return values;
}

}  // namespace

std::string RopeReference::errors(std::span<const std::uint16_t> head, std::span<const std::uint16_t> weight,
                                  std::span<const double> angles, std::span<const std::uint16_t> found) const {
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

  for (std::size_t index = 0; index < values.size(); ++index) {
    const auto [least, most] = rounded(*format, values[index]);
    const double value = format->decode(found[index]);
    if (value >= least && value <= most) continue;
    std::ostringstream out;
    out << "element " << index << " is " << value << " and should be " << least;
    if (most != least) out << " to " << most;
    return out.str();
  }
  return {};
}

}  // namespace kjit::testing
