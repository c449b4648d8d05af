// Paged caches, fewer slots than tokens, and stores without k.

#include "kernels/harness/refusal.hpp"
#include "kernels/ops/rope.hpp"
#include "kernels/ops/stores.hpp"
#include "support/catch.hpp"

namespace kjit::testing {
namespace {

constexpr std::int64_t kHeads = 2;
constexpr std::int64_t kDim = 128;

struct Paged {
  Tensor k;
  Tensor v;
};

/// vLLM's `[blocks, heads, block_size, 2 * dim]`, or `[blocks, 2, block_size, heads, dim]`.
Paged paged_caches(Arena& arena, bool heads_outside, std::int64_t block_size, DType dtype = bf16,
                   std::int64_t gap = 0) {
  constexpr std::int64_t kBlocks = 40;
  const std::int64_t half_block = block_size * kHeads * (kDim + gap);
  const Tensor pool = arena.tensor("pool", dtype, {kBlocks, 2 * half_block});
  const auto view = [&](std::int64_t half) {
    const std::int64_t head = kDim + gap;
    const Tensor start = columns(pool, half * (heads_outside ? head : half_block), 0);
    return heads_outside ? Tensor::strided(start.data, dtype, {kBlocks, block_size, kHeads, kDim},
                                           {2 * half_block, 2 * head, 2 * head * block_size, 1}, 0)
                         : Tensor::strided(start.data, dtype, {kBlocks, block_size, kHeads, kDim},
                                           {2 * half_block, kHeads * head, head, 1}, 0);
  };
  return {view(0), view(1)};
}

}  // namespace

TEST_CASE("the stores write paged caches of any block size and strides", "[store_cache][store_kv_index][sanitizer]") {
  const bool heads_outside = GENERATE(false, true);
  const std::int64_t block_size = GENERATE(1, 16, 7);
  const std::int64_t gap = GENERATE(0, 1);
  CAPTURE(heads_outside, block_size, gap);
  Arena arena;
  const auto [k_cache, v_cache] = paged_caches(arena, heads_outside, block_size, bf16, gap);
  ops::StoreCacheArgs args = dense_store(arena, Random(60).distinct(37, 40 * block_size), 1, kHeads * kDim);
  std::tie(args.k_cache, args.v_cache) = std::pair(k_cache, v_cache);
  CHECK(store_errors(arena, args) == "");

  ops::StoreKvIndexArgs with_index = dense_index_store(arena, Random(61).distinct(37, 40 * block_size), 1);
  std::tie(with_index.k_cache, with_index.v_cache) = std::pair(k_cache, v_cache);
  with_index.idx_k_cache =
      arena.tensor("paged idx_k_cache", bf16, {20, 2 * block_size, 1, kDim}, {3 * block_size * kDim, kDim, 0, 1});
  with_index.idx_v.reset();
  CHECK(index_store_errors(arena, with_index) == "");
}

TEST_CASE("qknorm_rope_store writes paged caches", "[qknorm_rope_store][sanitizer]") {
  const RopeKey key = GENERATE(kPlainStore, kFp8Store);
  const std::int64_t block_size = GENERATE(16, 7);
  RopeCall call({.key = key, .tokens = 37});
  const auto [k_cache, v_cache] =
      paged_caches(call.arena, GENERATE(false, true), block_size, key.kv_dtype.value(), GENERATE(0, 1));
  std::tie(call.args.k_cache, call.args.v_cache) = std::pair(k_cache, v_cache);
  call.arena.set_integers(call.args.indices, Random(62).distinct(37, 40 * block_size));
  CHECK(call.run() == "");

  CHECK_THAT(refusal(call, call.args.v_cache.shape[2], 1),
             mentions("qknorm_rope_store: v_cache has shape") && mentions("256 elements"));
  CHECK_THAT(refusal(call, call.args.k_cache.strides[0], 0),
             mentions("qknorm_rope_store: k_cache") && mentions("overlap"));
  CHECK_THAT(refusal(call, call.args.slots.size_limit, 40 * block_size + 1), mentions("size_limit"));
  Tensor narrow_heads = k_cache;
  narrow_heads.shape = {20, 1, 2 * kHeads, kDim / 2};
  narrow_heads.strides = {kHeads * kDim, 0, kDim / 2, 1};
  CHECK_THAT(refusal(call, call.args.k_cache, narrow_heads),
             mentions("qknorm_rope_store: k_cache has shape [20, 1, 4, 64]"));
}

TEST_CASE("tokens past the last slot are not stored", "[store_cache][store_kv_index][qknorm_rope_store][sanitizer]") {
  const std::int64_t count = GENERATE(0, 1, 4);
  Arena arena;
  const Tensor few = arena.integers("few", int32, Random(63).distinct(count, 8));
  ops::StoreCacheArgs plain = dense_store(arena, Random(64).distinct(5, 8), 8, kDim);
  ops::StoreKvIndexArgs with_index = dense_index_store(arena, Random(64).distinct(5, 8), 8);
  plain.indices = with_index.indices = few;
  CHECK(store_errors(arena, plain) == "");
  CHECK(index_store_errors(arena, with_index) == "");

  RopeCall call({.key = kPlainStore});
  call.args.indices = call.arena.integers("few", int64, Random(63).distinct(count, 8));
  CHECK(call.run() == "");
}

TEST_CASE("the stores work without k", "[store_cache][store_kv_index][sanitizer]") {
  Arena arena;
  ops::StoreCacheArgs plain = dense_store(arena, Random(65).distinct(5, 8), 8, kDim);
  plain.k = {};
  CHECK(store_errors(arena, plain) == "");
  ops::StoreKvIndexArgs with_index = dense_index_store(arena, Random(66).distinct(5, 8), 8);
  with_index.k = with_index.k_cache = {};
  CHECK(index_store_errors(arena, with_index) == "");
}

}  // namespace kjit::testing
