#include <algorithm>
#include <array>
#include <numeric>
#include <utility>

#include "kernels/harness/faults.hpp"
#include "kernels/ops/rope.hpp"
#include "kjit/ops/store_cache.hpp"
#include "support/catch.hpp"

namespace kjit::testing {
namespace {

using Slots = std::vector<std::int64_t>;

bool is_fp8(const RopeKey& key) { return key.kv_dtype != key.dtype; }

}  // namespace

TEST_CASE("qknorm_rope_store is within one rounding of float64, with the same bits at any batch size and alignment",
          "[qknorm_rope_store]") {
  for (const RopeKey& key : rope_store_keys()) {
    CAPTURE(key);
    CHECK(errors_on_every_path(key) == "");
  }
}

TEST_CASE("qknorm_rope_store equals qknorm_rope and then store_cache, bit for bit", "[qknorm_rope_store]") {
  for (const RopeKey& key : rope_store_keys()) {
    if (is_fp8(key) || key.norm != ops::Norm::kRms) continue;
    for (const RopeCase& description : {RopeCase{.key = key, .tokens = 33}, large_batch({.key = key})}) {
      RopeCall fused(description);
      RopeCall separate(description);
      const ops::QknormRopeStoreArgs& args = separate.args;
      separate.arena.upload();
      ops::qknorm_rope(rig().runtime, separate.in_place_args(), rig().stream);
      ops::store_cache(rig().runtime, {args.k, args.v, args.k_cache, args.v_cache, args.indices}, rig().stream);

      // Each one's caches must hold its own k, and the same v.
      CAPTURE(key, description.tokens);
      CHECK(separate.errors() == "");
      CHECK(fused.run() == "");
      const bool same_bits = fused.heads(description.tokens) == separate.heads(description.tokens);
      CHECK(same_bits);
    }
  }
}

TEST_CASE("qknorm_rope_store divides, clamps and rounds every value to fp8", "[qknorm_rope_store]") {
  for (const RopeKey& key : rope_store_keys()) {
    if (!is_fp8(key)) continue;
    // Dividing by most of these differs from multiplying by the reciprocal, and the last ones overflow and underflow.
    for (const float scale : {1.0F, 0.3F, 7.0F, 0.0123F, 1.75F, 1e-38F, 3e38F}) {
      RopeCall call({.key = key, .tokens = 65536 / (4 * key.head_dim) + 1, .q_heads = 1, .k_heads = 4});
      for (std::int64_t token = 0; token < call.args.v.shape[0]; ++token) {
        auto* row = call.arena.host<std::uint16_t>(call.args.v, {token});
        std::iota(row, row + 4 * key.head_dim, static_cast<std::uint16_t>(token * 4 * key.head_dim));
      }
      call.args.k_scale = 0.037F;
      call.args.v_scale = scale;
      CAPTURE(key, scale);
      CHECK(call.run() == "");
    }
  }
}

TEST_CASE("qknorm_rope_store takes each scale from the host or the device, and fp8 held as uint8",
          "[qknorm_rope_store][sanitizer]") {
  const bool k_on_device = GENERATE(false, true);
  const bool v_on_device = GENERATE(false, true);
  const bool as_uint8 = GENERATE(false, true);
  RopeCall call({.key = kFp8Store});
  call.args.k_scale = k_on_device ? ops::Scale(call.device_scale(0.011F)) : 0.011F;
  call.args.v_scale = v_on_device ? ops::Scale(call.device_scale(3.3F)) : 3.3F;
  if (as_uint8) {
    call.args.k_cache.dtype = call.args.v_cache.dtype = uint8;
    call.args.kv_dtype = fp8_e4m3;
  }
  CAPTURE(k_on_device, v_on_device, as_uint8);
  CHECK(call.run() == "");
}

TEST_CASE("qknorm_rope_store is right in a large batch", "[qknorm_rope_store][sanitizer]") {
  CHECK(rope_errors(large_batch({.key = GENERATE(kPlainStore, kFp8Store), .q_heads = 40, .k_heads = 1})) == "");
}

TEST_CASE("qknorm_rope_store takes a table of either dtype, and an interleaved cache of heads",
          "[qknorm_rope_store][sanitizer]") {
  RopeCall call({.key = {.table_dtype = GENERATE(fp32, bf16), .kv_dtype = bf16}});
  const Tensor cache = call.arena.tensor("cache", bf16, {8, 256 + 256});
  call.args.k_cache = split_heads(columns(cache, 0, 256), 2);
  call.args.v_cache = split_heads(columns(cache, 256, 256), 2);
  CHECK(call.run() == "");
}

TEST_CASE("qknorm_rope_store is right when any one address or stride is poorly aligned",
          "[qknorm_rope_store][sanitizer]") {
  const RopeKey key = GENERATE(kPlainStore, kFp8Store);
  for (const std::string_view tensor : {"q", "k", "v", "q_weight", "k_weight", "cos_sin_cache", "k_cache", "v_cache"}) {
    for (const Skew skew : {Skew{.offset = 1}, Skew{.offset = 4}, Skew{.row = 1}, Skew{.head = 2}}) {
      CAPTURE(key, tensor, skew.offset, skew.row, skew.head);
      CHECK(rope_errors({.key = key, .skews = skew_of(tensor, skew)}) == "");
    }
  }
}

TEST_CASE("qknorm_rope_store rotates a padding token and does not store it", "[qknorm_rope_store][sanitizer]") {
  RopeCall call({.key = GENERATE(kPlainStore, kFp8Store), .tokens = 6});
  call.arena.set_integers(call.args.indices, Slots{5, 0, 0, -1, 1 - (std::int64_t{1} << 32), 2});
  call.args.slots = {.size_limit = 6, .reserved_skip_index = 0, .skip_negative = true};
  CHECK(call.run() == "");
}

TEST_CASE("qknorm_rope_store of zero rows changes nothing", "[qknorm_rope_store][sanitizer]") {
  CHECK(rope_errors({.key = kPlainStore, .tokens = 0}) == "");
}

TEST_CASE("qknorm_rope_store matches the reference on random layouts and options", "[qknorm_rope_store]") {
  const std::vector<RopeKey> keys = rope_store_keys();
  for (std::size_t round = 0; round < 100; ++round) {
    Random random(3300 + round);
    RopeKey key = keys[round % keys.size()];
    key.table_dtype = random.pick({fp32, key.dtype});
    RopeCall call({.key = key,
                   .tokens = random.between(1, 12),
                   .q_heads = random.between(1, 9),
                   .k_heads = random.between(1, 4),
                   .eps = random.pick({1e-6F, 1e-3F}),
                   .index_dtype = random.pick({int32, int64}),
                   .index_stride = random.between(1, 3),
                   .skews = random_skews(random)});
    call.args.slots.reserved_skip_index = random.between(-1, 3);
    if (is_fp8(key)) {
      call.args.k_scale = call.device_scale(static_cast<float>(random.between(1, 999)) / 1000);
      call.args.v_scale = static_cast<float>(random.between(1, 999)) / 10;
    }
    CAPTURE(round, key);
    CHECK(call.run() == "");
  }
}

TEST_CASE("a slot or position out of range trips an assert that names qknorm_rope_store and stores nothing",
          "[qknorm_rope_store][fault]") {
  // The limit is 3. Position 0 turns nothing, so with no norm q and k are the same whether or not they were written.
  const std::array<std::pair<std::int64_t, std::int64_t>, 5> slots_and_positions{
      {{3, 0}, {-1, 0}, {(std::int64_t{1} << 32) + 1, 0}, {1, RopeCase().positions}, {1, -1}}};
  check_device_asserts("qknorm_rope_store", slots_and_positions.size(), [&](std::size_t index, Arena& arena) {
    const RopeKey key{64, 64, false, fp16, fp16, false, fp8_e5m2, ops::Norm::kNone};
    RopeCall call({.key = key, .tokens = 1}, Arena::Memory::kPinned);
    call.arena.set_integers(call.args.indices, Slots{slots_and_positions.at(index).first});
    call.arena.set_integers(call.args.positions, Slots{slots_and_positions.at(index).second});
    std::fill_n(call.arena.host<std::uint16_t>(call.args.q), 5 * 64, 0x3C00);
    call.args.slots.size_limit = 3;
    call.arena.upload();
    call.launch();
    arena = call.arena;
  });
}

}  // namespace kjit::testing
