#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "kernels/harness/arena.hpp"
#include "kernels/ops/topk_scores.hpp"
#include "kernels/topk/params.h"
#include "kjit/ops/topk.hpp"

namespace kjit::testing {

using Lengths = std::vector<std::int64_t>;

/// The longest row that any lone block selects from directly.
inline constexpr std::int64_t kLongestDirectRow = std::int64_t{kernels::kMaxTopkBlock} * kernels::kMaxDirectPerThread;

/// A length that a lone block filters, and that ends in the middle of a vector.
inline constexpr std::int64_t kLongRow = kLongestDirectRow + 2051;

/// What each of a cluster's blocks, which have 512 threads, selects from directly.
inline constexpr std::int64_t kMaxDirectShare = std::int64_t{512} * kernels::kMaxDirectPerThread;

/// Like kLongRow, but any cluster filters it too.
inline constexpr std::int64_t kFilteredRow = kernels::kMaxTopkCluster * kMaxDirectShare + 2051;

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
};

/// A case's tensors, and the reference.
class TopkCall {
 public:
  explicit TopkCall(TopkCase description);

  /// New scores and page tables on the host, for these lengths.
  void refill(const Lengths& lengths);
  void launch(Runtime& runtime = rig().runtime) const;
  /// Waits for the device, and says where it disagrees with the reference or wrote outside its outputs.
  std::string errors();
  /// Uploads, launches, and gives the errors.
  std::string run(Runtime& runtime = rig().runtime);

  Arena arena;
  ops::TopkArgs args;
  std::optional<Tensor> plan;

 private:
  std::int64_t usable_length(std::int64_t row);
  std::string expect_row(std::int64_t row, const std::int32_t* found, const std::int32_t* found_raw);

  TopkCase case_;
};

inline std::string topk_errors(TopkCase description, Runtime& runtime = rig().runtime) {
  return TopkCall(std::move(description)).run(runtime);
}

/// The reference for the plan.
void expect_plan(Arena& arena, const Tensor& lengths, const Tensor& plan, std::int64_t threshold);

/// Builds every top-k kernel in parallel.
void preload_topk();

/// Batch sizes on each side of every change of block and cluster size.
std::vector<std::int64_t> row_counts();

}  // namespace kjit::testing
