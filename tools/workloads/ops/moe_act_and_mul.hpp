#pragma once

#include "kjit/ops/moe_act_and_mul.hpp"
#include "workloads/ops/act_and_mul.hpp"

namespace kjit::workloads {

struct FilterCase {
  std::int64_t tokens = 12;
  ActivationCase rows{.width = 768};  ///< Less its `tokens`.
  std::int64_t rows_per_id = 1;
  DType id_dtype = int32;
  bool is_sorted = false;

  Spec spec() const { return ops::moe_act_and_mul_template()(rows.dtype); }
};

/// Each of the filter's three tests rules out about a quarter of the rows. The first row always passes.
class FilterCall : public Workload {
 public:
  explicit FilterCall(const FilterCase& about) : Workload(Arena::Memory::kDevice) {
    const ActivationCase& rows = about.rows;
    const auto matrix = [&](const char* name, std::int64_t width) {
      return arena.tensor(name, rows.dtype, {about.tokens, width}, {width + rows.gap, 1}, 2 * rows.offset);
    };
    const std::int64_t ids = (about.tokens + about.rows_per_id - 1) / about.rows_per_id;
    args = {.x = matrix("x", 2 * rows.width),
            .out = matrix("out", rows.width),
            .expert_ids = arena.tensor("expert_ids", about.id_dtype, {ids}, {1 + rows.gap}),
            .activation = rows.activation,
            .arithmetic = rows.arithmetic,
            .rows_per_id = about.rows_per_id};
    if (about.is_sorted) {
      args.sorted = arena.tensor("sorted", int32, {about.tokens});
      args.total = arena.integers("total", int32, {{about.tokens - about.tokens / 4}});
      args.assignments = 3;
    }
    refill(0);
  }

  void refill(std::uint64_t seed) final {
    fill_normal(arena, args.x, 3, seed);
    Random random(seed);
    const auto draw = [&](const Tensor& vector, std::int64_t least) {
      std::vector<std::int64_t> values(static_cast<std::size_t>(vector.shape[0]));
      for (std::size_t index = 1; index < values.size(); ++index) values[index] = random.between(least, least + 3);
      arena.set_integers(vector, values);
    };
    draw(args.expert_ids, -1);
    if (args.sorted) draw(*args.sorted, 0);
  }
  std::int64_t bytes() const override { return args.out.shape[0] * args.out.shape[1] * 3 * 3 / 4; }

  ops::MoeActAndMulArgs args;

 private:
  void call(Runtime& runtime) const override { ops::moe_act_and_mul(runtime, args, rig().stream); }

  bool is_live(std::int64_t row) {
    if (arena.integer(args.expert_ids, {row / args.rows_per_id}) < 0) return false;
    if (!args.sorted || !args.total) return true;
    return row < arena.integer(*args.total, {0}) && arena.integer(*args.sorted, {row}) < args.assignments;
  }

  std::string expect() override {
    for (std::int64_t row = 0; row < args.x.shape[0]; ++row) {
      if (!is_live(row)) continue;
      Tensor out = args.out;
      out.data = static_cast<char*>(out.data) + row * out.stride_bytes(0);
      out.shape[0] = 1;
      const std::string problem = accept_rows(arena, "out's row " + std::to_string(row), out, [&](Arena::Sizes) {
        const std::vector<double> x = decoded(arena, args.x, {row});
        std::vector<Interval> products(x.size() / 2);
        for (std::size_t index = 0; index < products.size(); ++index)
          products[index] = activated(args.activation, args.arithmetic, x[index]) * x[products.size() + index];
        return products;
      });
      if (!problem.empty()) return problem;
    }
    return {};
  }
};

inline Suite moe_act_and_mul_suite() {
  using enum ops::Activation;
  using enum ops::Arithmetic;
  Suite suite{{}, Limit::kCopy};
  for (const auto& [name, activation, arithmetic] :
       {std::tuple("SiLU", kSilu, kKjit), std::tuple("GELU", kGelu, kKjit), std::tuple("tanh GELU", kGeluTanh, kKjit),
        std::tuple("SGLang's tanh GELU", kGeluTanh, kSglang)}) {
    const ActivationCase rows{.width = 8192, .activation = activation, .arithmetic = arithmetic};
    suite.checks.push_back(case_of<FilterCall>(name, FilterCase{.tokens = 5, .rows = rows}));
    suite.checks.push_back(
        case_of<FilterCall>(name + std::string(" on sorted rows"),
                            FilterCase{.tokens = 40, .rows = rows, .rows_per_id = 4, .is_sorted = true}));
  }
  suite.checks.push_back(case_of<FilterCall>("an odd width", FilterCase{.rows = {.width = 333}, .id_dtype = int64}));
  add_batches<FilterCall>(suite.timed, "SiLU width=768", FilterCase{});
  return suite;
}

}  // namespace kjit::workloads
