#include "kernels/ops/rope.hpp"

#include <algorithm>

#include "kernels/gpu/huge_cache.hpp"
#include "support/catch.hpp"

namespace kjit::testing {

TEST_CASE("qknorm_rope_store reaches rows past 4 GiB and changes no others", "[qknorm_rope_store]") {
  RopeCall call({.key = GENERATE(kPlainStore, kFp8Store), .tokens = HugeCache::kSlots.size()});
  HugeCache huge;
  ops::QknormRopeStoreArgs args = call.args;
  args.k_cache = huge.stand_in_for(call.args.k_cache);
  args.v_cache = huge.stand_in_for(call.args.v_cache);
  args.indices = call.arena.integers("far indices", int32, HugeCache::kSlots);
  call.arena.upload();
  ops::qknorm_rope_store(rig().runtime, args, rig().stream);
  REQUIRE(call.run() == "");
  CHECK(huge.differences(call.arena, call.args.indices) == "");
}

TEST_CASE("qknorm_rope reaches tokens, heads and table rows that lie past 4 GiB", "[qknorm_rope]") {
  constexpr std::int64_t kApart = (std::int64_t{1} << 31) + 4096;  // The third of each is past 4 GiB.
  constexpr std::int64_t kHeadBytes = 256;
  constexpr std::int64_t kTableAt = 8 * kHeadBytes;
  RopeCall call({.tokens = 3, .q_heads = 1, .k_heads = 3});
  call.arena.set_integers(call.args.positions, std::array<std::int64_t, 3>{1, 0, 2});
  gpu::Buffer huge(rig().device, 2 * kApart + 4096);
  ops::QknormRopeArgs args = call.in_place_args();
  args.q = Tensor::strided(huge.data(), bf16, {3, 1, 128}, {kApart / 2, 128, 1}, 0);
  args.k = Tensor::strided(huge.data(kHeadBytes), bf16, {3, 3, 128}, {128, kApart / 2, 1}, 0);
  args.cos_sin_cache = Tensor::strided(huge.data(kTableAt), fp32, {3, 128}, {kApart / 4, 1}, 0);

  const auto for_each_head = [&](const auto& visit) {
    for (std::int64_t token = 0; token < 3; ++token) {
      visit(std::span(call.arena.host(call.args.q, {token}), kHeadBytes), static_cast<std::size_t>(token * kApart));
      for (std::int64_t head = 0; head < 3; ++head) {
        visit(std::span(call.arena.host(call.args.k, {token, head}), kHeadBytes),
              static_cast<std::size_t>(head * kApart + (1 + token) * kHeadBytes));
      }
    }
  };
  for_each_head([&](std::span<char> head, std::size_t at) { huge.upload(head, at); });
  for (std::int64_t row = 0; row < 3; ++row) {
    huge.upload(std::span(call.arena.host<float>(call.args.cos_sin_cache, {row}), 128),
                static_cast<std::size_t>(row * kApart + kTableAt));
  }
  REQUIRE(call.run() == "");
  ops::qknorm_rope(rig().runtime, args, rig().stream);
  for_each_head([&](std::span<char> head, std::size_t at) {
    CAPTURE(at);
    CHECK(std::ranges::equal(huge.download<char>(at, head.size()), head));
  });
}

}  // namespace kjit::testing
