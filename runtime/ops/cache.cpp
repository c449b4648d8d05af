#include "ops/cache.hpp"

namespace kjit::ops {

kernels::Cache paged_cache(Matcher& match, const char* name, const Tensor& cache, const Extent& width,
                           Alignment& alignment) {
  constexpr std::int64_t kMaxSize = INT32_MAX;  // The kernel divides in 32 bits.
  match(name, cache).shape({kAnySize, kAnySize, kAnySize, kAnySize}).dense_last().writable();
  const auto [blocks, block_size, heads, dim] = cache.shape;
  if (std::ranges::max(cache.shape) > kMaxSize || slot_count(cache) > kMaxSize || heads * dim != width.size) {
    match.fail(text("{} has shape [{}], expected fewer than 2^31 slots, whose heads hold {} elements to match {}", name,
                    fmt::to_string(fmt::join(cache.shape, ", ")), width.size, width.source));
  }
  if (cache.empty()) return {};

  const std::int64_t head_bytes = dim * size_of(cache.dtype);
  alignment.add(cache);
  if (heads > 1) alignment.add(head_bytes);
  return {.data = static_cast<char*>(cache.data),
          .stride = cache.stride_bytes(1),
          .per_block = kernels::Divisor::of(static_cast<u32>(block_size)),
          .block_gap = cache.stride_bytes(0) - block_size * cache.stride_bytes(1),
          .per_head = kernels::Divisor::of(static_cast<u32>(std::min(head_bytes, kMaxSize))),
          .head_gap = cache.stride_bytes(2) - head_bytes};
}

}  // namespace kjit::ops
