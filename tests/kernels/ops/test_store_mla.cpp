// Emulated: store_mla nope_bytes=16,528 rope_bytes=128
// Emulated: store_mla nope_bytes=512 rope_bytes=1040

#include "kernels/harness/faults.hpp"
#include "kernels/harness/refusal.hpp"
#include "support/catch.hpp"
#include "workloads/ops/store_mla.hpp"

namespace kjit::testing {

TEST_CASE("store_mla writes its rows and nothing else on random layouts", "[store_mla][sanitizer]") {
  for (std::uint64_t round = 0; round < 60; ++round) {
    Random random(7500 + round);
    const auto [nope_bytes, rope_bytes] =
        random.pick<std::pair<int, int>>({{1024, 128}, {528, 128}, {16, 128}, {512, 1040}});
    const std::int64_t tokens = random.between(0, random.pick({3, 10 * rig().gpu.multiprocessors}));
    CAPTURE(round);
    CHECK(MlaStoreCall({{.tokens = tokens,
                         .lead = random.pick({0, 0, 32, 4, 1}),
                         .index_dtype = random.pick({int32, int64}),
                         .padded = tokens > 1 && random.one_in(2)},
                        nope_bytes,
                        rope_bytes,
                        random.pick({0, 0, 0, 1, 5})})
              .run() == "");
  }
}

TEST_CASE("store_mla names a bad argument, and writes nothing", "[store_mla]") {
  MlaStoreCall call({{.tokens = 4}});
  auto& [k_nope, k_rope, cache, indices, slots] = call.args;
  CHECK(refusal(call, k_rope.shape[1], 64) ==
        "store_mla: cache has shape [7, 1152], expected [*, 1088] to match k_nope and k_rope");
  CHECK(refusal(call, k_rope.shape[0], 3) == "store_mla: k_rope has shape [3, 128], expected [4, *] to match k_nope");
  CHECK(refusal(call, cache.dtype, fp8_e4m3) == "store_mla: cache has dtype fp8_e4m3, expected uint8 to match k_nope");
  CHECK_THAT(refusal(call, cache, Tensor::dense(cache.data, uint8, {1, 7, 2, 576}, cache.device)),
             mentions("expected [*, *, 1, *]"));
  CHECK_THAT(refusal(call, slots.size_limit, 8), mentions("store_mla: size_limit is 8"));
  k_nope.shape[1] = 1020;
  CHECK_THAT(refusal(call, cache.shape[1], 1148), mentions("nope_bytes=1020"));
}

TEST_CASE("store_mla asserts on a slot out of range, and writes nothing through it", "[store_mla][fault]") {
  const std::array<std::int64_t, 3> slots{-1, (std::int64_t{1} << 32) + 2, 5};
  check_device_asserts("store_mla", slots.size(), [&](std::size_t index, Arena& arena) {
    const ops::StoreMlaArgs args{.k_nope = arena.tensor("k_nope", bf16, {1, 512}),
                                 .k_rope = arena.tensor("k_rope", bf16, {1, 64}),
                                 .cache = arena.tensor("cache", bf16, {5, 576}),
                                 .indices = arena.integers("indices", int64, std::span(slots).subspan(index, 1))};
    arena.upload();
    ops::store_mla(rig().runtime, args, rig().stream);
  });
}

}  // namespace kjit::testing
