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

/// What only `topk_select` takes.
struct TopkForm {
  enum class Output : std::uint8_t { kPaged, kOffset, kPositions };

  DType dtype = fp32;
  Output output = Output::kPaged;
  Lengths starts{};        ///< Empty for none. They, like the next, have the lengths' dtype and stride.
  Lengths row_to_table{};  ///< Likewise. The tables are as many as the rows, and one more.
};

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
  std::int64_t offset = 0;         ///< Elements before each matrix.
  bool planned = false;            ///< Each launch of version 2 makes its plan first.
  std::optional<TopkForm> form{};  ///< With one, the call is `topk_select`.

  DType dtype() const { return form ? form->dtype : fp32; }
  Spec spec() const { return version == 1 ? ops::topk_v1_template()(k) : ops::topk_v2_template()(dtype()); }
};

/// A case's tensors, and the reference.
class TopkCall : public Workload {
 public:
  explicit TopkCall(TopkCase description);

  /// The lengths move on by `seed` rows.
  void refill(std::uint64_t seed) override;
  /// New scores and page tables on the host, for these lengths.
  void refill(const Lengths& lengths);
  std::int64_t bytes() const override { return args.scores.shape[0] * args.scores.shape[1] * size_of(case_.dtype()); }

  ops::TopkArgs args;
  std::optional<Tensor> plan;

 private:
  void call(Runtime& runtime) const override;
  std::string expect() override;
  std::int64_t usable_start(std::int64_t row);
  std::int64_t usable_length(std::int64_t row);
  void fill_scores(std::int64_t row, std::uint64_t seed);
  std::vector<float> window_of(std::int64_t row);
  std::int32_t output_for(std::int64_t row, std::int32_t position);
  std::string expect_row(std::int64_t row, const std::int32_t* found, const std::int32_t* found_raw);

  TopkCase case_;
  ops::TopkSelectArgs select_;  ///< Only what `args` lacks.
};

/// The reference for the plan.
void expect_plan(Arena& arena, const Tensor& lengths, const Tensor& plan, std::int64_t threshold);

Suite topk_v1_suite();
Suite topk_v2_suite();

}  // namespace kjit::workloads
