#pragma once

#include <cmath>
#include <numeric>

#include "kjit/ops/rmsnorm.hpp"
#include "workloads/floats.hpp"
#include "workloads/workload.hpp"

namespace kjit::workloads {

struct NormCase {
  std::int64_t tokens = 3;
  std::int64_t width = 1024;
  bool adds = false;  ///< With a residual.
  bool in_place = false;
  ops::Norm norm = ops::Norm::kRms;
  DType dtype = bf16;
  std::int64_t heads = 0;   ///< 0 for a matrix.
  std::int64_t gap = 0;     ///< Elements between the rows of each tensor.
  std::int64_t offset = 0;  ///< Elements before each tensor.
  double deviation = 1;
  float eps = 1e-3F;  ///< Large enough to show in the result.

  Spec spec() const { return ops::rmsnorm_template()(dtype); }
};

class NormCall : public Workload {
 public:
  explicit NormCall(const NormCase& about) : Workload(Arena::Memory::kDevice), case_(about) {
    const std::int64_t stride = about.width + about.gap;
    const auto rows = [&](const char* name) {
      if (about.heads == 0)
        return arena.tensor(name, about.dtype, {about.tokens, about.width}, {stride, 1}, 2 * about.offset);
      return arena.tensor(name, about.dtype, {about.tokens, about.heads, about.width},
                          {(about.heads + 1) * stride, stride, 1}, 2 * about.offset);
    };
    const Tensor x = rows("x");
    args = {.x = x,
            .weight = arena.tensor("weight", about.dtype, {about.width}, {}, 2 * about.offset),
            .out = about.in_place ? x : rows("out"),
            .norm = about.norm,
            .eps = about.eps};
    if (about.adds) args.residual = rows("residual");
    refill(0);
  }

  void refill(std::uint64_t seed) final {
    fill_normal(arena, args.x, case_.deviation, 3 * seed);
    fill_normal(arena, args.weight, 1, 3 * seed + 1);
    if (args.residual) fill_normal(arena, *args.residual, 2 * case_.deviation, 3 * seed + 2);
  }

  std::int64_t bytes() const override {
    return case_.tokens * std::max<std::int64_t>(case_.heads, 1) * case_.width * size_of(case_.dtype) *
           (case_.adds ? 2 : 1);
  }

  ops::RmsnormArgs args;

 protected:
  /// In fp32, as the kernel adds them.
  std::vector<double> sums(Arena::Sizes row) {
    std::vector<double> values = decoded(arena, args.x, row);
    if (!args.residual) return values;
    std::ranges::transform(values, decoded(arena, *args.residual, row), values.begin(),
                           [](double a, double b) { return static_cast<float>(a + b); });
    return values;
  }

  std::vector<Interval> normalized(const std::vector<double>& values, const std::vector<double>& weight) const {
    const auto width = static_cast<double>(values.size());
    const double scale =
        1 / std::sqrt(std::inner_product(values.begin(), values.end(), values.begin(), 0.0) / width + args.eps);
    // A chain adds 8 squares in each round and the butterflies take 10 steps; the mean with eps takes 3 units more. The
    // root halves those. CUDA's rsqrtf is within 4 units, and then come the gain's addition and two products.
    const double error = ((8 * std::ceil(width / 8192) + 10 + 3) / 2 + 4 + 3) * kUnit;
    std::vector<Interval> out(values.size());
    for (std::size_t index = 0; index < out.size(); ++index) {
      const double exact = values[index] * scale * (weight[index] + (args.norm == ops::Norm::kGemma ? 1 : 0));
      out[index] = around(exact, std::fabs(exact) * error);
    }
    return out;
  }

  std::string accept_outputs(bool has_out) {
    const std::vector<double> weight = decoded(arena, args.weight, {});
    // Taking the device's `out` may overwrite the host's x.
    Arena before = arena;
    const auto expected = [&](Arena::Sizes row) { return normalized(sums(row), weight); };
    std::string problems = has_out ? accept_rows(arena, "out", args.out, expected) : "";
    if (!args.residual) return problems;
    return problems + accept_rows(arena, "residual", *args.residual, [&](Arena::Sizes row) {
             const std::vector<double> x = decoded(before, args.x, row);
             const std::vector<double> residual = decoded(before, *args.residual, row);
             std::vector<Interval> exact(x.size());
             std::ranges::transform(x, residual, exact.begin(), [](double a, double b) { return around(a + b, 0); });
             return exact;
           });
  }

 private:
  void call(Runtime& runtime) const override { ops::rmsnorm(runtime, args, rig().stream); }
  std::string expect() override { return accept_outputs(true); }

  NormCase case_;
};

inline Suite rmsnorm_suite() {
  Suite suite{{case_of<NormCall>("a few rows", NormCase{}),
               case_of<NormCall>("with a residual, in place", NormCase{.width = 2880, .adds = true, .in_place = true}),
               case_of<NormCall>("a large batch", NormCase{.tokens = 1001, .width = 1152, .adds = true}),
               case_of<NormCall>("Gemma's, on heads", NormCase{.width = 256, .norm = ops::Norm::kGemma, .heads = 5}),
               case_of<NormCall>("wide rows", NormCase{.width = 12288, .adds = true}),
               case_of<NormCall>("an odd width in fp16", NormCase{.width = 333, .adds = true, .dtype = fp16})},
              Limit::kInPlace};
  add_batches<NormCall>(suite.timed, "width=4096", NormCase{.width = 4096});
  add_batches<NormCall>(suite.timed, "add width=1024", NormCase{.adds = true, .in_place = true});
  add_batches<NormCall>(suite.timed, "add width=4096", NormCase{.width = 4096, .adds = true, .in_place = true});
  return suite;
}

}  // namespace kjit::workloads
