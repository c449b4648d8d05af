#pragma once

#include <cstdint>
#include <functional>
#include <random>
#include <span>
#include <string_view>

namespace kjit::workloads {

/// The score to be made, and the row's own random numbers.
struct Draw {
  std::int64_t row = 0;
  std::int64_t length = 0;
  std::int64_t k = 0;
  std::mt19937_64 engine;
  std::int64_t position = 0;
  std::normal_distribution<float> gaussian{};

  float normal();
  float uniform();
  std::uint32_t below(std::int64_t limit);
  /// True at exactly `count` positions, spread over the row.
  bool among(std::int64_t count) const;
  /// Whether the kernel's filter would look here, if it took one sample in `stride`.
  bool sampled(std::int64_t stride) const;
};

using Scores = std::function<float(Draw&)>;

struct Distribution {
  std::string_view name;
  float (*score)(Draw&) = nullptr;
};

std::span<const Distribution> distributions();
Scores scores_named(std::string_view name);
/// Row r follows distribution `first + r`, round and round.
Scores mixed_scores(std::int64_t first = 0);

}  // namespace kjit::workloads
