#pragma once

// The checks of a cache, and of the slots that address it.

#include <algorithm>
#include <cstdint>
#include <initializer_list>

#include "ops/common.hpp"

namespace kjit::ops {

inline constexpr const char* kCacheDoc =
    "A row for each slot, or paged as `[blocks, block_size, heads, dim]` at any strides.";
inline constexpr const char* kIndicesDoc =
    "int32 or int64: the slots of the first tokens. One out of range trips a device assert.";

inline bool is_paged(const Tensor& cache) { return cache.rank == 4; }
inline std::int64_t slot_count(const Tensor& cache) { return cache.shape[0] * (is_paged(cache) ? cache.shape[1] : 1); }

kernels::Cache paged_cache(Matcher& match, const char* name, const Tensor& cache, const Extent& width,
                           Alignment& alignment);

/// `width` is known, and counts a row's elements.
[[gnu::always_inline]] inline kernels::Cache cache_of(Matcher& match, const char* name, const Tensor& cache,
                                                      Extent& width, Alignment& alignment) {
  if (is_paged(cache)) return paged_cache(match, name, cache, width, alignment);
  match(name, cache).rows(kAnySize, width).writable();
  alignment.add(reinterpret_cast<std::intptr_t>(cache.data) | cache.stride_bytes(0));
  kernels::Cache rows{};
  rows.data = static_cast<char*>(cache.data);
  rows.stride = cache.stride_bytes(0);
  return rows;
}

/// Checks the slots, and their bound against the slot counts of the caches that they address. There may be fewer of
/// them than tokens.
[[gnu::always_inline]] inline kernels::Slots slots_of(Matcher& match, const Tensor& indices, const Extent& tokens,
                                                      const SlotOptions& options,
                                                      std::initializer_list<std::int64_t> slot_counts) {
  const std::int64_t limit = std::min(slot_counts);
  if (options.size_limit > limit) {
    match.fail("size_limit is " + std::to_string(options.size_limit) + ", expected at most the caches' " +
               std::to_string(limit) + " rows");
  }
  Extent count{indices.rank == 1 ? std::clamp<std::int64_t>(indices.shape[0], 0, tokens.size) : tokens.size,
               tokens.source};
  return {.indices = index_list(match, "indices", indices, count),
          .count = count.size,
          .limit = options.size_limit > 0 ? options.size_limit : limit,
          .reserved = options.reserved_skip_index,
          .skip_negative = options.skip_negative};
}

}  // namespace kjit::ops
