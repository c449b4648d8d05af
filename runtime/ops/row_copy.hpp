#pragma once

// The host's side of kernels/common/row_copy.cuh.

#include <bit>
#include <cstdint>

#include "kjit/kernel.hpp"
#include "ops/cache.hpp"

namespace kjit::ops {

constexpr std::int64_t kMaxRowBytes = std::int64_t{1} << 30U;

/// Checks a batch of rows against its cache. `width` counts elements.
[[gnu::always_inline]] inline kernels::RowCopy row_copy(Matcher& match, const char* name, const Tensor& rows,
                                                        const char* cache_name, const Tensor& cache, Extent& tokens,
                                                        Extent& width, Alignment& alignment) {
  match(name, rows).rows(tokens, width);
  const kernels::RowCopy copy{static_cast<const char*>(rows.data), rows.stride_bytes(0),
                              cache_of(match, cache_name, cache, width, alignment)};
  match(cache_name, cache).dtype_of(name, rows);
  alignment.add(reinterpret_cast<std::intptr_t>(copy.source) | copy.source_stride);
  return copy;
}

/// k and its cache. Without k, v takes its place too, and each thread writes the same bytes twice.
struct First {
  template <class Args>
  explicit First(const Args& args)
      : name(is_absent(args.k) ? "v" : "k"),
        cache_name(is_absent(args.k) ? "v_cache" : "k_cache"),
        rows(is_absent(args.k) ? &args.v : &args.k),
        cache(is_absent(args.k) ? &args.v_cache : &args.k_cache) {}

  const char* name;
  const char* cache_name;
  const Tensor* rows;
  const Tensor* cache;
};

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
