#pragma once

#include <cmath>
#include <numbers>

#include "kjit/ops/act_and_mul.hpp"
#include "workloads/floats.hpp"
#include "workloads/workload.hpp"

namespace kjit::workloads {

struct ActivationCase {
  std::int64_t tokens = 3;
  std::int64_t width = 1024;
  ops::Activation activation = ops::Activation::kSilu;
  ops::Arithmetic arithmetic = ops::Arithmetic::kKjit;
  DType dtype = bf16;
  std::int64_t gap = 0;     ///< Elements between the rows of each matrix.
  std::int64_t offset = 0;  ///< Elements before each matrix.

  Spec spec() const { return ops::act_and_mul_template()(dtype); }
};

/// What fp32 arithmetic may give. Each bound has a few units for the operations and the special function.
inline Interval activated(ops::Activation activation, ops::Arithmetic arithmetic, double x) {
  if (activation == ops::Activation::kGelu) {
    return around(x * std::erfc(-x / std::numbers::sqrt2) / 2, 8 * kUnit * std::fabs(x) + kLeastNormal);
  }
  const double cubic = std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x);
  const double exponent = activation == ops::Activation::kSilu ? x : 2 * cubic;
  const double exact = x / (1 + std::exp(-exponent));
  if (activation == ops::Activation::kGeluTanh && arithmetic == ops::Arithmetic::kSglang) {
    return around(exact, std::fabs(x) * 0x1p-11 + kLeastNormal);  // PTX's bound for tanh.approx.
  }
  // The exponent's own error grows with it, and a sigmoid below the least normal number is flushed.
  const double relative = (8 * std::clamp(-exponent, 1.0, 1e3) + 12) * kUnit;
  return around(exact, std::fabs(exact) * relative + (std::fabs(x) + 1) * kLeastNormal);
}

class ActivationCall : public Workload {
 public:
  explicit ActivationCall(const ActivationCase& about) : Workload(Arena::Memory::kDevice) {
    const auto matrix = [&](const char* name, std::int64_t width) {
      return arena.tensor(name, about.dtype, {about.tokens, width}, {width + about.gap, 1}, 2 * about.offset);
    };
    args = {.x = matrix("x", 2 * about.width),
            .out = matrix("out", about.width),
            .activation = about.activation,
            .arithmetic = about.arithmetic};
    refill(0);
  }

  void refill(std::uint64_t seed) final { fill_normal(arena, args.x, 3, seed); }
  std::int64_t bytes() const override { return args.out.shape[0] * args.out.shape[1] * 3 * size_of(args.x.dtype) / 2; }

  ops::ActAndMulArgs args;

 private:
  void call(Runtime& runtime) const override { ops::act_and_mul(runtime, args, rig().stream); }

  std::string expect() override {
    return accept_rows(arena, "out", args.out, [&](Arena::Sizes row) {
      const std::vector<double> x = decoded(arena, args.x, row);
      std::vector<Interval> out(x.size() / 2);
      for (std::size_t index = 0; index < out.size(); ++index)
        out[index] = activated(args.activation, args.arithmetic, x[index]) * x[out.size() + index];
      return out;
    });
  }
};

inline Suite act_and_mul_suite() {
  using enum ops::Activation;
  Suite suite{{}, Limit::kCopy};
  const auto check = [&](const std::string& name, const ActivationCase& about) {
    suite.checks.push_back(case_of<ActivationCall>(name, about));
  };
  for (const auto& [name, activation] :
       {std::pair("SiLU", kSilu), std::pair("GELU", kGelu), std::pair("tanh GELU", kGeluTanh)}) {
    check(name, {.activation = activation});
    check(name + std::string(" in a large batch"), {.tokens = 801, .width = 3072, .activation = activation});
  }
  for (const std::int64_t tokens : {3, 801}) {
    check("SGLang's tanh GELU on " + std::to_string(tokens) + " tokens",
          {tokens, 3072, kGeluTanh, ops::Arithmetic::kSglang});
  }
  check("an odd width in fp16", {.width = 333, .dtype = fp16});
  add_batches<ActivationCall>(suite.timed, "SiLU width=3072", ActivationCase{.width = 3072});
  add_batches<ActivationCall>(suite.timed, "tanh GELU width=14336",
                              ActivationCase{.width = 14336, .activation = kGeluTanh});
  return suite;
}

}  // namespace kjit::workloads
