#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "kjit/ops/topk.hpp"
#include "workloads/ops/topk_scores.hpp"
#include "workloads/workload.hpp"

namespace kjit::workloads {

using Lengths = std::vector<std::int64_t>;

struct TopkCase {
  Lengths lengths;
  std::int64_t k = 512;
  Scores scores = scores_named("normal");
  std::int64_t width = 0;  ///< 0 fits the longest row.
  std::int64_t page_size = 64;
  std::int64_t pages = 0;  ///< 0 reaches the width.
  int version = 2;
  bool raw = true;
  bool sorted = false;
  DType length_dtype = int32;
  std::int64_t length_stride = 1;
  /// Elements between the rows of each matrix. By default, what aligns the scores' rows to 16 bytes.
  std::optional<std::int64_t> gap{};
  std::int64_t offset = 0;  ///< Elements before each matrix.
  bool planned = false;     ///< Each launch of version 2 makes its plan first.

  Spec spec() const { return version == 1 ? ops::topk_v1_template()(k) : ops::topk_v2_template()(); }
};

/// A case's tensors, and the reference.
class TopkCall : public Workload {
 public:
  explicit TopkCall(TopkCase description);

  /// The lengths move on by `seed` rows.
  void refill(std::uint64_t seed) override;
  /// New scores and page tables on the host, for these lengths.
  void refill(const Lengths& lengths);
  std::int64_t bytes() const override { return args.scores.shape[0] * args.scores.shape[1] * size_of(fp32); }

  ops::TopkArgs args;
  std::optional<Tensor> plan;

 private:
  void call(Runtime& runtime) const override;
  std::string expect() override;
  std::int64_t usable_length(std::int64_t row);
  std::string expect_row(std::int64_t row, const std::int32_t* found, const std::int32_t* found_raw);

  TopkCase case_;
};

/// The reference for the plan.
void expect_plan(Arena& arena, const Tensor& lengths, const Tensor& plan, std::int64_t threshold);

Suite topk_v1_suite();
Suite topk_v2_suite();

}  // namespace kjit::workloads
