#pragma once

#include <cstdint>
#include <cstring>
#include <span>
#include <string>

#include "kernels/harness/arena.hpp"
#include "kjit/ops/store_cache.hpp"

namespace kjit::testing {

/// Dense tensors with rows of `width` elements.
inline ops::StoreCacheArgs dense_store(Arena& arena, std::span<const std::int64_t> slots, std::int64_t cache_rows,
                                       std::int64_t width, DType dtype = bf16, DType index_dtype = int64) {
  const std::int64_t tokens = std::ssize(slots);
  return {.k = arena.tensor("k", dtype, {tokens, width}),
          .v = arena.tensor("v", dtype, {tokens, width}),
          .k_cache = arena.tensor("k_cache", dtype, {cache_rows, width}),
          .v_cache = arena.tensor("v_cache", dtype, {cache_rows, width}),
          .indices = arena.integers("indices", index_dtype, slots)};
}

/// The reference for one pair of tensors.
inline void expect_rows_stored(Arena& arena, const Tensor& rows, const Tensor& cache, const Tensor& indices,
                               const ops::SlotOptions& options) {
  const std::int64_t bytes = rows.shape[1] * (rows.rank == 3 ? rows.shape[2] : 1) * size_of(rows.dtype);
  for (std::int64_t token = 0; token < rows.shape[0]; ++token) {
    const std::int64_t slot = arena.integer(indices, {token});
    if (slot < 0 || slot == options.reserved_skip_index) continue;
    std::memcpy(arena.host(cache, {slot}), arena.host(rows, {token}), static_cast<std::size_t>(bytes));
  }
}

inline void expect_stored(Arena& arena, const ops::StoreCacheArgs& args) {
  expect_rows_stored(arena, args.k, args.k_cache, args.indices, args.slots);
  expect_rows_stored(arena, args.v, args.v_cache, args.indices, args.slots);
}

/// Runs the op and the reference, and says where they disagree.
inline std::string store_errors(Arena& arena, const ops::StoreCacheArgs& args, Runtime& runtime = rig().runtime) {
  arena.upload();
  ops::store_cache(runtime, args, rig().stream);
  expect_stored(arena, args);
  return arena.differences();
}

}  // namespace kjit::testing
