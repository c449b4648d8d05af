#include "workloads/ops/topk_scores.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <limits>
#include <stdexcept>
#include <string>

namespace kjit::workloads {
namespace {

constexpr float kInfinity = std::numeric_limits<float>::infinity();
constexpr float kLargest = std::numeric_limits<float>::max();
constexpr float kDenormal = std::numeric_limits<float>::denorm_min();
constexpr float kNan = std::numeric_limits<float>::quiet_NaN();

float real(std::int64_t number) { return static_cast<float>(number); }
float from_bits(std::uint32_t bits) { return std::bit_cast<float>(bits); }
float any_nan(Draw& d) { return from_bits(d.below(2) << 31U | (0x7F800001U + d.below(0x7FFFFF))); }
float one_of(Draw& d, std::initializer_list<float> values) { return std::data(values)[d.below(std::ssize(values))]; }

constexpr auto kDistributions = std::to_array<Distribution>({
    {"normal", [](Draw& d) { return d.normal(); }},
    {"uniform", [](Draw& d) { return d.uniform(); }},
    {"few values", [](Draw& d) { return real(d.below(7)); }},
    {"constant", [](Draw&) { return -3.5F; }},
    {"ascending", [](Draw& d) { return real(d.position); }},
    {"descending", [](Draw& d) { return real(-d.position); }},
    {"any bits", [](Draw& d) { return from_bits(static_cast<std::uint32_t>(d.engine())); }},
    {"relu", [](Draw& d) { return std::max(d.normal() - 2.5F, 0.0F); }},
    {"ascending runs", [](Draw& d) { return real(d.position / 300); }},
    {"one hot stretch", [](Draw& d) { return d.normal() + (d.position * 16 / d.length == 11 ? 10.0F : 0.0F); }},
    {"neighbouring floats", [](Draw& d) { return 1 + real(d.position) * 0x1p-23F; }},
    {"shuffled neighbouring floats", [](Draw& d) { return from_bits(0xBF800000U - 100 + d.below(200)); }},
    {"clusters", [](Draw& d) { return one_of(d, {-1e6F, 1.0F, 1e6F}) * (1 + d.normal() * 1e-6F); }},
    {"normal + 100", [](Draw& d) { return d.normal() + 100; }},
    {"normal * 1e5", [](Draw& d) { return d.normal() * 1e5F; }},
    {"normal * 1e-8", [](Draw& d) { return d.normal() * 1e-8F; }},
    {"negative", [](Draw& d) { return -std::exp(d.normal() * 8); }},
    {"huge", [](Draw& d) { return (2 * d.uniform() - 1) * kLargest; }},
    {"denormal", [](Draw& d) { return (real(d.below(4001)) - 2000) * kDenormal; }},
    {"signed zeros", [](Draw& d) { return one_of(d, {0.0F, -0.0F}); }},
    {"zeros among denormals",
     [](Draw& d) { return d.among(d.k / 2) ? kDenormal : one_of(d, {0.0F, -0.0F, -kDenormal}); }},
    {"-0 above the rest", [](Draw& d) { return d.among(d.k + 9) ? one_of(d, {-0.0F, -0.0F, 0.0F}) : -kDenormal; }},
    {"outliers", [](Draw& d) { return d.among(9) ? one_of(d, {kLargest, -kLargest, 1e20F}) : d.normal(); }},
    {"some not finite", [](Draw& d) { return d.among(d.k) ? one_of(d, {kInfinity, -kInfinity, kNan}) : d.normal(); }},
    {"many infinities", [](Draw& d) { return one_of(d, {kInfinity, kLargest, -kInfinity, kNan}); }},
    {"masked", [](Draw& d) { return d.among(d.k / 2) ? d.normal() : -kInfinity; }},
    {"NaN", any_nan},
    {"-inf above NaN", [](Draw& d) { return d.among(d.k - 1) ? -kInfinity : any_nan(d); }},
    {"mostly NaN", [](Draw& d) { return d.among(d.k + 1) ? one_of(d, {-kLargest, -kInfinity}) : any_nan(d); }},
    {"just k high", [](Draw& d) { return d.among(d.k) ? 1e30F * (1 + d.uniform()) : d.normal(); }},
    {"high at both ends", [](Draw& d) { return real(std::abs(2 * d.position - d.length)); }},
    {"spikes of period 128", [](Draw& d) { return d.normal() + (d.position % 128 == 0 ? 20.0F : 0.0F); }},
    {"dips of period 32", [](Draw& d) { return d.normal() - (d.position % 32 == 0 ? 20.0F : 0.0F); }},
    {"sawtooth", [](Draw& d) { return real(d.position % 256); }},
});

}  // namespace

float Draw::normal() { return gaussian(engine); }

float Draw::uniform() { return static_cast<float>(engine() >> 40U) * 0x1p-24F; }

std::uint32_t Draw::below(std::int64_t limit) {
  return static_cast<std::uint32_t>(engine() % static_cast<std::uint64_t>(limit));
}

bool Draw::among(std::int64_t count) const {
  constexpr std::int64_t kPrime = 2'147'483'647;  // Multiplying by it permutes the positions.
  return (position + row + 1) * kPrime % length < count;
}

bool Draw::sampled(std::int64_t stride) const {
  const auto stretch = static_cast<std::uint32_t>(position / stride);
  const std::uint32_t scrambled = stretch * stretch * 0x9E3779B9U;
  return position % stride == (std::int64_t{scrambled} * stride) >> 32;
}

std::span<const Distribution> distributions() { return kDistributions; }

Scores scores_named(std::string_view name) {
  for (const Distribution& distribution : kDistributions) {
    if (distribution.name == name) return distribution.score;
  }
  throw std::invalid_argument("no distribution is named " + std::string(name));
}

Scores mixed_scores(std::int64_t first) {
  return [first](Draw& d) {
    return kDistributions.at(static_cast<std::size_t>(first + d.row) % kDistributions.size()).score(d);
  };
}

}  // namespace kjit::workloads
