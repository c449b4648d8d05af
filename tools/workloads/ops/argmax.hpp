#pragma once

#include <limits>

#include "kjit/ops/argmax.hpp"
#include "workloads/floats.hpp"
#include "workloads/workload.hpp"

namespace kjit::workloads {

struct ArgmaxCase {
  std::int64_t tokens = 3;
  std::int64_t width = 5000;
  DType dtype = fp32;
  DType index_dtype = int64;
  std::int64_t offset = 0;  ///< Elements before the logits.
  std::int64_t out_stride = 1;

  Spec spec() const { return ops::argmax_template()(dtype); }
};

/// The logits come from a pool of a few thousand values, so in a long row the greatest is tied many times over.
class ArgmaxCall : public Workload {
 public:
  explicit ArgmaxCall(const ArgmaxCase& about) : Workload(Arena::Memory::kDevice) {
    args = {arena.tensor("logits", about.dtype, {about.tokens, about.width}, {}, about.offset * size_of(about.dtype)),
            arena.tensor("out", about.index_dtype, {about.tokens}, {about.out_stride})};
    refill(0);
  }

  /// Every other row also has one value above all those, anywhere in it.
  void refill(std::uint64_t seed) final {
    fill_normal(arena, args.logits, 4, seed);
    Random random(seed);
    for (std::int64_t row = 0; row < args.logits.shape[0]; row += 2)
      set(row, random.between(0, args.logits.shape[1] - 1), 99);
  }
  std::int64_t bytes() const override { return args.logits.shape[0] * args.logits.stride_bytes(0); }

  void set(std::int64_t row, std::int64_t column, float value) { set_float(arena, args.logits, {row, column}, value); }

  ops::ArgmaxArgs args;

 private:
  void call(Runtime& runtime) const override { ops::argmax(runtime, args, rig().stream); }

  std::string expect() override {
    std::vector<std::int64_t> positions;
    for (std::int64_t row = 0; row < args.logits.shape[0]; ++row) {
      std::vector<double> values = decoded(arena, args.logits, {row});
      std::ranges::replace_if(
          values, [](double value) { return std::isnan(value); }, -std::numeric_limits<double>::infinity());
      positions.push_back(std::ranges::max_element(values) - values.begin());
    }
    arena.set_integers(args.out, positions);
    return {};
  }
};

inline Suite argmax_suite() {
  Suite suite{{case_of<ArgmaxCall>("short rows", ArgmaxCase{}),
               case_of<ArgmaxCall>("one long row", ArgmaxCase{.tokens = 1, .width = 151936}),
               case_of<ArgmaxCall>("an odd width in bf16, as int32",
                                   ArgmaxCase{.tokens = 5, .width = 50257, .dtype = bf16, .index_dtype = int32})},
              Limit::kRead};
  for (const std::int64_t tokens : {1, 32, 256}) {
    suite.timed.push_back(case_of<ArgmaxCall>("width=151936 tokens=" + std::to_string(tokens),
                                              ArgmaxCase{.tokens = tokens, .width = 151936}));
  }
  return suite;
}

}  // namespace kjit::workloads
