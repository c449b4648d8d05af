#pragma once

// The stores on tensors that a test lays out itself.

#include <span>

#include "kernels/harness/rig.hpp"
#include "workloads/ops/store_kv_index.hpp"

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

/// Runs the op and the reference, and says where they disagree.
inline std::string store_errors(Arena& arena, const ops::StoreCacheArgs& args) {
  arena.upload();
  ops::store_cache(rig().runtime, args, rig().stream);
  expect_stored(arena, args);
  return arena.differences();
}

/// `rows(name, count, width)` makes each matrix.
template <class Rows>
ops::StoreKvIndexArgs index_store(const Tensor& indices, std::int64_t cache_rows, std::int64_t heads,
                                  std::int64_t head_dim, bool with_idx_v, Rows rows) {
  const std::int64_t tokens = indices.shape[0];
  ops::StoreKvIndexArgs args{.k = rows("k", tokens, heads * head_dim),
                             .v = rows("v", tokens, heads * head_dim),
                             .k_cache = rows("k_cache", cache_rows, heads * head_dim),
                             .v_cache = rows("v_cache", cache_rows, heads * head_dim),
                             .idx_k = rows("idx_k", tokens, head_dim),
                             .idx_k_cache = rows("idx_k_cache", cache_rows, head_dim),
                             .idx_v_cache = rows("idx_v_cache", cache_rows, head_dim),
                             .indices = indices};
  if (with_idx_v) args.idx_v = rows("idx_v", tokens, head_dim);
  return args;
}

/// Dense bf16 tensors.
inline ops::StoreKvIndexArgs dense_index_store(Arena& arena, std::span<const std::int64_t> slots,
                                               std::int64_t cache_rows, std::int64_t heads = 2,
                                               std::int64_t head_dim = 128, bool with_idx_v = true) {
  return index_store(arena.integers("indices", int64, slots), cache_rows, heads, head_dim, with_idx_v,
                     [&](const char* name, std::int64_t count, std::int64_t width) {
                       return arena.tensor(name, bf16, {count, width});
                     });
}

/// Runs the op and the reference, and says where they disagree.
inline std::string index_store_errors(Arena& arena, const ops::StoreKvIndexArgs& args) {
  arena.upload();
  ops::store_kv_index(rig().runtime, args, rig().stream);
  expect_stored(arena, args);
  return arena.differences();
}

}  // namespace kjit::testing
