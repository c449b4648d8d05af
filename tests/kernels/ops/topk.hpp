#pragma once

// What top-k's tests share.

#include "kernels/harness/rig.hpp"
#include "kernels/topk/params.h"
#include "workloads/ops/topk.hpp"

namespace kjit::testing {

/// The longest row that any lone block selects from directly.
inline constexpr std::int64_t kLongestDirectRow = std::int64_t{kernels::kMaxTopkBlock} * kernels::kMaxDirectPerThread;

/// A length that a lone block filters, and that ends in the middle of a vector.
inline constexpr std::int64_t kLongRow = kLongestDirectRow + 2051;

/// What each of a cluster's blocks, which have 512 threads, selects from directly.
inline constexpr std::int64_t kMaxDirectShare = std::int64_t{512} * kernels::kMaxDirectPerThread;

/// Like kLongRow, but any cluster filters it too.
inline constexpr std::int64_t kFilteredRow = kernels::kMaxTopkCluster * kMaxDirectShare + 2051;

/// Runs a call again, on outputs that no longer hold the answer.
inline std::string rerun(TopkCall& call, Runtime& runtime = rig().runtime) {
  call.arena.scramble(call.args.out_page_indices);
  if (call.args.out_raw_indices) call.arena.scramble(*call.args.out_raw_indices);
  return call.run(runtime);
}

inline std::string topk_errors(TopkCase description, Runtime& runtime = rig().runtime) {
  return TopkCall(std::move(description)).run(runtime);
}

/// Builds every top-k kernel in parallel.
inline void preload_topk() {
  const std::vector<Spec> specs{ops::topk_v1_template()(512), ops::topk_v1_template()(1024), ops::topk_v2_template()()};
  rig().runtime.preload(specs);
}

/// Batch sizes on each side of every change of block and cluster size.
inline std::vector<std::int64_t> row_counts() {
  if (!is_emulated()) return {1, 2, 3, 5, 8, 17, 33, 70, 140, 300, 600};
  const std::int64_t all = rig().gpu.multiprocessors;
  return {1, all / 8, all / 8 + 1, all / 4 + 1, all / 2 + 1, all + 1, 2 * all + 1, 4 * all + 1};
}

}  // namespace kjit::testing
