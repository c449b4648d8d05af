#include <algorithm>
#include <array>

#include "kernels/harness/faults.hpp"
#include "kernels/ops/rope.hpp"
#include "support/catch.hpp"

namespace kjit::testing {

TEST_CASE("qknorm_rope is within one rounding of float64, with the same bits at any batch size and alignment",
          "[qknorm_rope]") {
  for (const RopeKey& key : rope_keys()) {
    CAPTURE(key);
    CHECK(errors_on_every_path(key) == "");
  }
}

TEST_CASE("qknorm_rope is right at every small batch size and head count", "[qknorm_rope]") {
  for (const std::int64_t tokens : {1, 2, 3, 8, 17}) {
    for (const auto& [q_heads, k_heads] : {std::pair(1, 1), std::pair(2, 5), std::pair(7, 1), std::pair(32, 8)}) {
      CAPTURE(tokens, q_heads, k_heads);
      CHECK(rope_errors({.tokens = tokens, .q_heads = q_heads, .k_heads = k_heads}) == "");
    }
  }
}

TEST_CASE("qknorm_rope is right in a large batch with one head or many", "[qknorm_rope][sanitizer]") {
  const auto [q_heads, k_heads] = GENERATE(std::pair(1, 1), std::pair(32, 8));
  CAPTURE(q_heads, k_heads);
  CHECK(rope_errors(large_batch({.q_heads = q_heads, .k_heads = k_heads})) == "");
}

TEST_CASE("qknorm_rope rotates only the first part of each of 40 NeoX heads", "[qknorm_rope][sanitizer]") {
  const RopeKey key = GENERATE(RopeKey{128, 64}, RopeKey{128, 96, true, fp16, fp16}, RopeKey{48, 18, true, fp16});
  CAPTURE(key);
  CHECK(rope_errors({.key = key, .q_heads = 40, .k_heads = 8}) == "");
}

TEST_CASE("qknorm_rope is right when any one address or stride is poorly aligned", "[qknorm_rope][sanitizer]") {
  const std::int64_t elements = GENERATE(1, 2, 4);
  for (const std::string_view tensor : {"q", "k", "q_weight", "k_weight", "cos_sin_cache"}) {
    for (const Skew skew : {Skew{.offset = elements}, Skew{.row = elements}, Skew{.head = elements}}) {
      CAPTURE(tensor, skew.offset, skew.row, skew.head);
      CHECK(rope_errors({.skews = skew_of(tensor, skew)}) == "");
    }
  }
}

TEST_CASE("qknorm_rope takes int32 and int64 positions of any stride", "[qknorm_rope][sanitizer]") {
  const DType index_dtype = GENERATE(int32, int64);
  CHECK(rope_errors({.index_dtype = index_dtype, .index_stride = GENERATE(0, 1, 3)}) == "");
}

TEST_CASE("qknorm_rope takes heads that are outermost in memory", "[qknorm_rope][sanitizer]") {
  RopeCall call({.tokens = 6});
  call.args.q = call.arena.tensor("transposed q", bf16, {6, 3, 128}, {128, std::int64_t{6} * 128, 1});
  call.refill(1);
  CHECK(call.run() == "");
}

TEST_CASE("qknorm_rope adds the eps that it is given", "[qknorm_rope]") {
  CHECK(rope_errors({.tokens = 20, .eps = GENERATE(1e-12F, 1e-5F, 0.5F)}) == "");
}

TEST_CASE("a head of NaN spoils no other head in qknorm_rope", "[qknorm_rope]") {
  RopeCall call(GENERATE(false, true) ? large_batch({}) : RopeCase{});
  std::fill_n(call.arena.host<std::uint16_t>(call.args.q, {2, 0}), 128, 0x7FC0);
  call.arena.upload();
  call.launch();
  // The reference judges finite heads only, so that one becomes zeros on both sides.
  const std::vector<std::uint16_t> zeros(128);
  const auto address = reinterpret_cast<CUdeviceptr>(call.args.q.data);
  rig().device.driver().upload(address + static_cast<CUdeviceptr>(2 * call.args.q.stride_bytes(0)), zeros.data(), 256);
  std::ranges::copy(zeros, call.arena.host<std::uint16_t>(call.args.q, {2, 0}));
  CHECK(call.errors() == "");
}

TEST_CASE("qknorm_rope of zero rows changes nothing", "[qknorm_rope][sanitizer]") {
  CHECK(rope_errors({.tokens = 0}) == "");
}

TEST_CASE("qknorm_rope matches the reference on random layouts", "[qknorm_rope]") {
  const std::vector<RopeKey> keys = rope_keys();
  for (std::size_t round = 0; round < 100; ++round) {
    Random random(3100 + round);
    const RopeKey& key = keys[round % keys.size()];
    CAPTURE(round, key);
    CHECK(rope_errors({.key = key,
                       .tokens = random.between(1, 12),
                       .q_heads = random.between(1, 9),
                       .k_heads = random.between(1, 4),
                       .index_dtype = random.pick({int32, int64}),
                       .index_stride = random.between(1, 3),
                       .skews = random_skews(random)}) == "");
  }
}

TEST_CASE("a position out of range trips an assert that names qknorm_rope and writes nothing", "[qknorm_rope][fault]") {
  const std::array<std::int64_t, 3> positions{-1, RopeCase().positions, (std::int64_t{1} << 32) + 2};
  check_device_asserts("qknorm_rope", positions.size(), [&](std::size_t index, Arena& arena) {
    RopeCall call({.tokens = 1, .index_dtype = index == 0 ? int32 : int64}, Arena::Memory::kPinned);
    call.arena.set_integers(call.args.positions, std::array{positions.at(index)});
    call.arena.upload();
    call.launch();
    arena = call.arena;
  });
}

}  // namespace kjit::testing
