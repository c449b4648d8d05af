#pragma once

#include <cstdint>
#include <optional>

#include "kjit/export.h"
#include "kjit/ops/slots.hpp"
#include "kjit/runtime.hpp"
#include "kjit/tensor.hpp"

namespace kjit::ops {

/// Rows are `[n, width]` or `[n, heads, dim]` of any dtype, contiguous, at any stride from one another. A cache
/// may also be paged: `[blocks, block_size, heads, dim]`, at any strides but the last.
struct StoreCacheArgs {
  Tensor k{};  ///< It may be left out, and then its cache is ignored.
  Tensor v;
  Tensor k_cache{};
  Tensor v_cache;
  Tensor indices;  ///< int32 or int64: the slots of the first tokens. Any others are padding.
  SlotOptions slots{};
  std::int64_t row_bytes = 0;    ///< If not 0, what k's rows must measure.
  std::int64_t v_row_bytes = 0;  ///< Likewise for v.
  /// 0, 1, 2 for rows that divide by 256 bytes, or 4 for 512. It changes nothing: every row is already split among
  /// threads as finely as it can be.
  std::int64_t num_split = 0;
};

/// `k_cache[indices[i]] = k[i]`, and the same for v, as raw bytes.
KJIT_API void store_cache(Runtime& runtime, const StoreCacheArgs& args, Stream stream);

/// `v_row_bytes` of 0 stands for `row_bytes`.
KJIT_API Support can_use_store_cache(Runtime& runtime, std::int64_t row_bytes, std::int64_t v_row_bytes = 0,
                                     std::optional<Target> target = {});

/// Parameters: row_bytes, v_row_bytes, pdl.
KJIT_API const Template& store_cache_template();

}  // namespace kjit::ops
