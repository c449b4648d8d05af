#pragma once

// The host's side of kernels/common/row_copy.cuh.

#include <bit>
#include <cstdint>

#include "kjit/kernel.hpp"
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

/// A batch's threads, one for each access of `unit` bytes.
inline std::int64_t copy_threads(std::int64_t tokens, std::int64_t row_bytes, int unit) {
  return tokens * (row_bytes >> std::countr_zero(static_cast<unsigned>(unit)));
}

/// A block size, as a power of two so that a launch needs no division.
class CopyBlock {
 public:
  /// Small blocks spread a small batch over more multiprocessors. Once it fills them all, larger ones are fewer to
  /// start.
  CopyBlock(const Kernel& kernel, std::int64_t threads)
      : bits_(threads > kFullThreads * kernel.gpu().multiprocessors ? 8 : 7) {}

  std::int64_t size() const { return std::int64_t{1} << bits_; }
  std::int64_t count_for(std::int64_t threads) const { return (threads + size() - 1) >> bits_; }

 private:
  static constexpr std::int64_t kFullThreads = 1024;

  unsigned bits_;
};

}  // namespace kjit::ops
