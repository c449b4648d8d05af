#pragma once

// The host's side of kernels/common/row_copy.cuh.

#include <bit>
#include <cstdint>

#include "ops/common.hpp"

namespace kjit::ops {

constexpr std::int64_t kMaxRowBytes = std::int64_t{1} << 30U;

/// Checks a batch of rows against its cache. `width` counts elements.
[[gnu::always_inline]] inline kernels::RowCopy row_copy(Matcher& match, const char* name, const Tensor& rows,
                                                        const char* cache_name, const Tensor& cache, Extent& tokens,
                                                        Extent& width) {
  match(name, rows).rows(tokens, width);
  match(cache_name, cache).rows(kAnySize, width).dtype_of(name, rows).writable();
  return {.source = static_cast<const char*>(rows.data),
          .cache = static_cast<char*>(cache.data),
          .source_stride = rows.stride_bytes(0),
          .cache_stride = cache.stride_bytes(0)};
}

/// One thread for each access of `unit` bytes.
inline std::int64_t copy_blocks(std::int64_t tokens, std::int64_t row_bytes, int unit) {
  return ceil_div(tokens * (row_bytes >> std::countr_zero(static_cast<unsigned>(unit))), kernels::kStoreBlock);
}

}  // namespace kjit::ops
