#include "kernels/ops/stores.hpp"

#include "kernels/gpu/huge_cache.hpp"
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

}  // namespace kjit::testing
