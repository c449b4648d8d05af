#include "kernels/ops/store_kv_index.hpp"

#include "kernels/gpu/huge_cache.hpp"
#include "kernels/gpu/late_producer.hpp"
#include "support/catch.hpp"

namespace kjit::testing {

TEST_CASE("store_kv_index reaches rows past 4 GiB and changes no others", "[store_kv_index]") {
  Arena arena;
  const ops::StoreKvIndexArgs small = dense_index_store(arena, Random(25).distinct(HugeCache::kSlots.size(), 8), 8);
  HugeCache huge;
  ops::StoreKvIndexArgs args = small;
  args.k_cache = huge.stand_in_for(small.k_cache);
  args.v_cache = huge.stand_in_for(small.v_cache);
  args.idx_k_cache = huge.stand_in_for(small.idx_k_cache);
  args.idx_v_cache = huge.stand_in_for(small.idx_v_cache.value());
  args.indices = arena.integers("far indices", int32, HugeCache::kSlots);
  REQUIRE(index_store_errors(arena, small) == "");
  ops::store_kv_index(rig().runtime, args, rig().stream);
  CHECK(huge.differences(arena, small.indices) == "");
}

TEST_CASE("store_kv_index waits for a producer that writes its rows and slots late", "[store_kv_index][pdl][sm90]") {
  Runtime& runtime = sm90_rig().runtime;
  const bool in_graph = GENERATE(false, true);
  const bool aligned = GENERATE(true, false);
  Random random(26);
  Arena arena;
  ops::StoreKvIndexArgs args = dense_index_store(arena, random.distinct(24, 64), 64);
  if (!aligned) args.idx_k = arena.tensor("skewed idx_k", bf16, {24, 128}, {}, 2);
  REQUIRE(index_store_errors(arena, args) == "");

  arena.set_integers(args.indices, random.distinct(24, 64));
  for (const Tensor& rows : {args.k, args.v, args.idx_k, args.idx_v.value()}) arena.scramble(rows);
  after_late_upload(arena, in_graph, [&] { ops::store_kv_index(runtime, args, rig().stream); });
  expect_stored(arena, args);
  CAPTURE(in_graph, aligned);
  CHECK(arena.differences() == "");
}

}  // namespace kjit::testing
