#pragma once

#include <cstdint>
#include <optional>

#include "kjit/export.h"
#include "kjit/runtime.hpp"
#include "kjit/tensor.hpp"

namespace kjit::ops {

struct TopkArgs {
  Tensor scores;            ///< fp32 `[rows, width]`, with a width up to 2^24.
  Tensor seq_lens;          ///< int32 or int64 `[rows]`. Each is clamped to 0, the width and the page table's reach.
  Tensor page_tables;       ///< int32 `[rows, pages]`.
  Tensor out_page_indices;  ///< int32 `[rows, k]`.
  std::int64_t page_size = 0;
  std::optional<Tensor> out_raw_indices{};  ///< int32 `[rows, k]`: the same picks as positions.
  bool sorted = false;                      ///< Ascending positions, rather than any order.
  /// With PDL, the next kernel starts only as this one ends, and so can't take multiprocessors from it.
  bool trigger_at_exit = false;
};

/// Selects the k greatest of each row's first `seq_lens[row]` scores, and writes position p as
/// `page_tables[row, p / page_size] * page_size + p % page_size`. Slots past the row's length get -1.
///
/// The selection is exact: equal scores go to the lower position, -0 equals +0, and NaN ranks below -inf.
/// v1 takes a k of 512 or 1024.
KJIT_API void topk_v1(Runtime& runtime, const TopkArgs& args, Stream stream);

/// The same for any k from 1 to 2048. The plan, from `plan_topk_v2`, steers speed alone: it may be stale or absent.
KJIT_API void topk_v2(Runtime& runtime, const TopkArgs& args, const std::optional<Tensor>& plan, Stream stream);

struct TopkPlanArgs {
  Tensor seq_lens;
  Tensor plan;  ///< int32 `[rows + 1, 2]`.
  /// If positive, only longer rows are shared among several blocks.
  std::int64_t static_threshold = 0;
};

/// Fills the plan: `{threshold, count}`, then `{row, length}` for each row longer than the threshold, then zeros.
KJIT_API void plan_topk_v2(Runtime& runtime, const TopkPlanArgs& args, Stream stream);

struct TopkSelectArgs {
  Tensor scores;       ///< fp32 or bf16 `[rows, width]`, with a width up to 2^24.
  Tensor seq_lens;     ///< int32 or int64 `[rows]`, as are `row_starts`, `out_offsets` and `row_to_table`.
  Tensor out_indices;  ///< int32 `[rows, k]`, with a k up to 4096.
  std::optional<Tensor> row_starts{};       ///< The column of each row's position 0.
  std::optional<Tensor> out_offsets{};      ///< Added to the positions. Not with `page_tables`.
  std::optional<Tensor> page_tables{};      ///< int32 `[rows, pages]`, or of any number of rows with `row_to_table`.
  std::optional<Tensor> row_to_table{};     ///< Each row's page table. One that is out of range trips a device assert.
  std::optional<Tensor> out_raw_indices{};  ///< int32 `[rows, k]`: the same picks as positions.
  std::int64_t page_size = 0;               ///< Needed with `page_tables`.
  bool sorted = false;
  bool trigger_at_exit = false;
};

/// The selection of `topk_v2`, from the `seq_lens[row]` scores at column `row_starts[row]`. A window is clamped to its
/// row. Positions count from the window's start, and are written as they are, with an offset, or through a page table.
KJIT_API void topk_select(Runtime& runtime, const TopkSelectArgs& args, Stream stream);

KJIT_API Support can_use_topk_select(Runtime& runtime, std::int64_t topk, DType dtype = fp32,
                                     std::optional<Target> target = {});

/// `version` is 1 or 2.
KJIT_API Support can_use_topk(Runtime& runtime, std::int64_t topk, std::int64_t version = 2,
                              std::optional<Target> target = {});

/// Parameters: topk, pdl.
KJIT_API const Template& topk_v1_template();
/// It serves `topk_select` too. Parameters: dtype, pdl.
KJIT_API const Template& topk_v2_template();

}  // namespace kjit::ops
