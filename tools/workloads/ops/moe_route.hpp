#pragma once

#include <cmath>
#include <numeric>

#include "kjit/ops/moe_route.hpp"
#include "workloads/floats.hpp"
#include "workloads/workload.hpp"

namespace kjit::workloads {

struct RouteCase {
  std::int64_t tokens = 5;
  std::int64_t experts = 128;
  DType dtype = bf16;
  ops::MoeRouteArgs options{.logits = {}, .weights = {}, .ids = {}, .k = 8, .renormalize = true};
  std::optional<DType> bias{};
  std::optional<std::int32_t> valid_tokens{};
  std::int64_t gap = 0;  ///< Elements between the rows of each matrix.

  Spec spec() const { return ops::moe_route_template()(experts, options.k, dtype); }
};

/// Logits are multiples of 1/8, so many are tied. A row is drawn again if a sigmoid's last bits could change its picks.
class RouteCall : public Workload {
 public:
  explicit RouteCall(const RouteCase& about) : Workload(Arena::Memory::kDevice), args(about.options) {
    const auto matrix = [&](const char* name, DType dtype, std::int64_t width) {
      return arena.tensor(name, dtype, {about.tokens, width}, {width + about.gap, 1});
    };
    args.logits = matrix("logits", about.dtype, about.experts);
    args.weights = matrix("weights", fp32, args.k + args.shared_experts);
    args.ids = matrix("ids", int32, args.k + args.shared_experts);
    if (about.bias) args.bias = arena.tensor("bias", *about.bias, {about.experts});
    if (about.valid_tokens) args.valid_tokens = arena.integers("valid", int32, {{*about.valid_tokens}});
    refill(0);
  }

  void refill(std::uint64_t seed) final {
    Random random(seed);
    if (args.bias) fill_normal(arena, *args.bias, 0.1, seed);
    for (std::int64_t token = 0; token < args.logits.shape[0]; ++token) {
      do {
        for (std::int64_t expert = 0; expert < args.logits.shape[1]; ++expert)
          set_float(arena, args.logits, {token, expert}, static_cast<float>(random.between(-24, 24)) / 8);
      } while (!ranking_of(token).is_certain);
    }
  }
  std::int64_t bytes() const override { return args.logits.shape[0] * args.logits.stride_bytes(0); }

  ops::MoeRouteArgs args;

 private:
  /// More than a sigmoid plus a bias, or the sum of two, can err by.
  static constexpr double kDoubt = 32 * kUnit;

  struct Ranking {
    std::vector<double> scores;      ///< Before any normalization.
    std::vector<std::size_t> order;  ///< Of the experts that may be picked, best first.
    bool is_certain = true;
  };

  static std::vector<std::size_t> best_first(const std::vector<double>& merits) {
    std::vector<std::size_t> order(merits.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(order, std::greater(), [&](std::size_t index) { return merits[index]; });
    return order;
  }

  bool is_softmax() const { return args.scoring == ops::Scoring::kSoftmax; }

  void drop_groups(const std::vector<double>& merits, Ranking& ranking) const {
    const auto kept = static_cast<std::size_t>(args.kept_groups);
    const std::size_t size = merits.size() / static_cast<std::size_t>(args.groups);
    std::vector<std::vector<double>> members(merits.size() / size);
    for (const std::size_t expert : ranking.order) members[expert / size].push_back(merits[expert]);
    std::vector<double> of_groups;
    of_groups.reserve(members.size());
    for (const auto& best : members)
      of_groups.push_back(static_cast<float>(best[0] + (args.bias && size > 1 ? best[1] : 0)));
    std::vector<std::size_t> groups = best_first(of_groups);
    const bool is_approximate = !is_softmax() && args.bias;
    ranking.is_certain = !is_approximate || of_groups[groups[kept - 1]] - of_groups[groups[kept]] > kDoubt;
    groups.resize(kept);
    std::erase_if(ranking.order, [&](std::size_t expert) { return std::ranges::count(groups, expert / size) == 0; });
  }

  Ranking ranking_of(std::int64_t token) {
    const std::vector<double> logits = decoded(arena, args.logits, {token});
    const std::vector<double> bias = args.bias ? decoded(arena, *args.bias, {}) : std::vector<double>(logits.size());
    Ranking ranking;
    std::vector<double> merits;
    for (std::size_t expert = 0; expert < logits.size(); ++expert) {
      const double score =
          is_softmax() ? static_cast<float>(logits[expert] + bias[expert]) : 1 / (1 + std::exp(-logits[expert]));
      ranking.scores.push_back(score);
      merits.push_back(std::isnan(score) ? -1e30 : score + (is_softmax() ? 0 : bias[expert]));
    }
    ranking.order = best_first(merits);
    if (args.kept_groups > 0 && args.kept_groups < args.groups) drop_groups(merits, ranking);
    for (std::size_t place = 1; place < ranking.order.size() && std::cmp_less_equal(place, args.k); ++place) {
      const std::size_t one = ranking.order[place - 1];
      const std::size_t next = ranking.order[place];
      if (!is_softmax() && bias[one] != bias[next] && merits[one] - merits[next] < kDoubt) ranking.is_certain = false;
    }
    return ranking;
  }

  std::vector<double> weights_of(Ranking ranking) const {
    if (is_softmax()) {
      const double top = std::reduce(ranking.scores.begin(), ranking.scores.end(), -1e300,
                                     [](double a, double b) { return std::fmax(a, b); });
      for (double& score : ranking.scores) score = std::exp(score - top);
    }
    std::vector<double> weights(static_cast<std::size_t>(args.k));
    for (std::size_t place = 0; place < weights.size(); ++place) weights[place] = ranking.scores[ranking.order[place]];
    const double total = is_softmax() ? std::reduce(ranking.scores.begin(), ranking.scores.end()) : 1;
    const double divisor = args.renormalize ? std::reduce(weights.begin(), weights.end()) + args.eps : total;
    for (double& weight : weights) weight *= args.scale / divisor;
    weights.resize(static_cast<std::size_t>(args.k + args.shared_experts), args.shared_weight);
    return weights;
  }

  void call(Runtime& runtime) const override { ops::moe_route(runtime, args, rig().stream); }

  std::string expect() override {
    // An exponent of up to 10 and its approximation, twice over, and the sums.
    constexpr double kError = 64 * kUnit;
    const std::vector<float> found = download<float>(args.weights);
    const std::int64_t valid = args.valid_tokens ? arena.integer(*args.valid_tokens, {0}) : args.logits.shape[0];
    for (std::int64_t token = 0; token < args.logits.shape[0]; ++token) {
      const Ranking ranking = ranking_of(token);
      const std::vector<double> weights = weights_of(ranking);
      for (std::int64_t slot = 0; slot < std::ssize(weights); ++slot) {
        const auto place = static_cast<std::size_t>(slot);
        const std::int64_t id =
            slot < args.k ? static_cast<std::int64_t>(ranking.order[place]) : args.logits.shape[1] + slot - args.k;
        const double exact = token < valid ? weights[place] : 0;
        const float weight = found[static_cast<std::size_t>(token * args.weights.strides[0] + slot)];
        if (!(std::fabs(weight - exact) <= kError * std::fabs(exact)))
          return "weights[" + std::to_string(token) + ", " + std::to_string(slot) + "] is " + std::to_string(weight) +
                 ", expected " + std::to_string(exact);
        *arena.host<float>(args.weights, {token, slot}) = weight;
        *arena.host<std::int32_t>(args.ids, {token, slot}) = token < valid ? static_cast<std::int32_t>(id) : -1;
      }
    }
    return {};
  }
};

inline Suite moe_route_suite() {
  RouteCase deepseek{.tokens = 9, .experts = 256, .dtype = fp32, .bias = fp32};
  deepseek.options.scoring = ops::Scoring::kSigmoid;
  deepseek.options.groups = 8;
  deepseek.options.kept_groups = 4;
  deepseek.options.scale = 2.5;
  deepseek.options.shared_experts = 1;
  Suite suite{{case_of<RouteCall>("softmax", RouteCase{}), case_of<RouteCall>("sigmoid in groups", deepseek),
               case_of<RouteCall>("unaligned, with padding", RouteCase{.valid_tokens = 3, .gap = 1})},
              Limit::kRead};
  add_batches<RouteCall>(suite.timed, "softmax experts=128", RouteCase{});
  add_batches<RouteCall>(suite.timed, "sigmoid experts=256", deepseek);
  return suite;
}

}  // namespace kjit::workloads
