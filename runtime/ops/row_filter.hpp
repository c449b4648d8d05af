#pragma once

// The checks of the tensors that say which of an expert layer's rows hold anything.

#include "kernels/moe/params.h"
#include "ops/common.hpp"

namespace kjit::ops {

/// A scalar, or a vector of one.
inline void match_one_int32(Matcher& match, const char* name, const Tensor& tensor) {
  match(name, tensor).dtype({int32});
  if (tensor.rank != 0) match(name, tensor).shape({1});
}

/// `Args` has the members of MoeActAndMulArgs that say so.
template <class Args>
kernels::RowFilter row_filter(Matcher& match, const Args& args, std::int64_t rows) {
  const std::int64_t rows_per_id = args.rows_per_id == 0 ? 1 : args.rows_per_id;
  if (rows_per_id < 1 || rows_per_id > INT32_MAX)
    match.fail(text("rows_per_id is {}, expected a positive number below 2^31", rows_per_id));
  const auto check_covers = [&](const char* name, std::int64_t size, std::int64_t needed) {
    if (size < needed) match.fail(text("{} has {} elements, expected at least {} for x's rows", name, size, needed));
  };
  Extent count;
  const kernels::IndexList ids = index_list(match, "expert_ids", args.expert_ids, count);
  if (args.sorted.has_value() != args.total.has_value()) match.fail("sorted and total must be given together");
  check_covers("expert_ids", count.size, ceil_div(rows, rows_per_id));
  kernels::RowFilter filter{.signs = ids.data + (ids.is_wide && count.size > 0 ? 4 : 0),
                            .signs_stride = ids.stride,
                            .per_id = kernels::Divisor::of(static_cast<u32>(rows_per_id)),
                            .sorted = nullptr,
                            .total = nullptr,
                            .assignments = 1};
  if (!args.sorted || !args.total) return filter;

  match("sorted", *args.sorted).shape({kAnySize}).dtype({int32}).dense_last();
  check_covers("sorted", args.sorted->shape[0], rows);
  match_one_int32(match, "total", *args.total);
  if (!std::in_range<i32>(args.assignments) || (rows > 0 && args.assignments < 1))
    match.fail(text("assignments is {}, expected the size of the ids that were sorted", args.assignments));
  filter.sorted = static_cast<const i32*>(args.sorted->data);
  filter.total = static_cast<const i32*>(args.total->data);
  filter.assignments = static_cast<u32>(args.assignments);
  return filter;
}

}  // namespace kjit::ops
