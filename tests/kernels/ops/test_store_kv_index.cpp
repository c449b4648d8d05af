#include "kernels/ops/stores.hpp"

#include <algorithm>
#include <array>
#include <vector>

#include "kernels/harness/faults.hpp"
#include "support/catch.hpp"

// Emulated: store_kv_index head_bytes=16,80,256,1040

namespace kjit::testing {
namespace {

using Slots = std::vector<std::int64_t>;

void preload_heads() { preload(ops::store_kv_index_template(), "head_bytes=16,80,256,1040"); }

}  // namespace

TEST_CASE("store_kv_index writes its rows and nothing else at every batch size and head", "[store_kv_index]") {
  preload_heads();
  const std::int64_t head_dim = GENERATE(8, 40, 128, 520);
  const bool with_idx_v = GENERATE(false, true);
  Random random(20);
  for (const std::int64_t tokens : {1, 2, 7, 33, is_emulated() ? 130 : 4099}) {
    for (const std::int64_t heads : {1, 3, 4}) {
      Arena arena;
      ops::StoreKvIndexArgs args =
          dense_index_store(arena, random.distinct(tokens, tokens + 9), tokens + 9, heads, head_dim, with_idx_v);
      args.num_kv_heads = heads;
      args.head_bytes = 2 * head_dim;
      CAPTURE(head_dim, with_idx_v, tokens, heads);
      CHECK(index_store_errors(arena, args) == "");
    }
  }
}

TEST_CASE("store_kv_index takes views into a fused projection", "[store_kv_index][sanitizer]") {
  const DType index_dtype = GENERATE(int32, int64);
  Arena arena;
  const Tensor fused = arena.tensor("fused", bf16, {37, 1024 + 256 + 256 + 128});
  const Tensor cache = arena.tensor("cache", bf16, {64, 256 + 256 + 128});
  CHECK(index_store_errors(arena,
                           {.k = split_heads(columns(fused, 1024, 256), 2),
                            .v = split_heads(columns(fused, 1280, 256), 2),
                            .k_cache = split_heads(columns(cache, 0, 256), 2),
                            .v_cache = split_heads(columns(cache, 256, 256), 2),
                            .idx_k = split_heads(columns(fused, 1536, 128), 1),
                            .idx_k_cache = columns(cache, 512, 128),
                            .indices = arena.integers("indices", index_dtype, Random(21).distinct(37, 64), 3)}) == "");
}

TEST_CASE("store_kv_index is right when any one address or stride is poorly aligned", "[store_kv_index][sanitizer]") {
  const std::int64_t skew = GENERATE(8, 4, 2, 1);
  const bool in_stride = GENERATE(false, true);
  for (const std::string skewed : {"k", "v", "k_cache", "v_cache", "idx_k", "idx_k_cache", "idx_v", "idx_v_cache"}) {
    Arena arena;
    const auto rows = [&](const char* name, std::int64_t count, std::int64_t width) {
      const std::int64_t own = name == skewed ? skew : 0;
      return arena.tensor(name, uint8, {count, width}, {width + (in_stride ? own : 0), 1}, in_stride ? 0 : own);
    };
    const Tensor indices = arena.integers("indices", int32, Slots{7, 0, 3, 1, 6});
    CAPTURE(skew, in_stride, skewed);
    CHECK(index_store_errors(arena, index_store(indices, 8, 2, 256, true, rows)) == "");
  }
}

TEST_CASE("store_kv_index skips padding and writes the last slot below size_limit", "[store_kv_index][sanitizer]") {
  Arena arena;
  ops::StoreKvIndexArgs args = dense_index_store(arena, Slots{5, 0, -1, 0, 1 - (std::int64_t{1} << 32), 2}, 8);
  args.slots = {.size_limit = 6, .reserved_skip_index = 0, .skip_negative = true};
  CHECK(index_store_errors(arena, args) == "");
}

TEST_CASE("store_kv_index of zero rows changes nothing", "[store_kv_index][sanitizer]") {
  Arena arena;
  CHECK(index_store_errors(arena, dense_index_store(arena, {}, 8)) == "");
}

TEST_CASE("store_kv_index matches the reference on random layouts and options", "[store_kv_index]") {
  preload_heads();
  for (std::uint64_t round = 0; round < 100; ++round) {
    Random random(2200 + round);
    const DType dtype = random.pick({uint8, uint8, fp16, fp32});
    const std::int64_t element = size_of(dtype);
    const std::int64_t grain = std::max<std::int64_t>(element, random.pick({1, 2, 4, 8, 16, 16}));
    const std::int64_t tokens = random.between(1, 40);
    const std::int64_t limit = tokens + random.between(0, 9);
    const ops::SlotOptions options{.size_limit = random.one_in(2) ? limit : 0,
                                   .reserved_skip_index = random.one_in(3) ? random.between(0, limit - 1) : -1,
                                   .skip_negative = random.one_in(3)};
    Slots slots = random.distinct(tokens, limit);
    for (std::int64_t& slot : slots) {
      if (options.skip_negative && random.one_in(5)) slot = random.between(-3, -1);
    }

    Arena arena;
    const auto rows = [&](const char* name, std::int64_t count, std::int64_t width) {
      const std::int64_t stride = width + grain / element * random.between(0, 3);
      return arena.tensor(name, dtype, {count, width}, {stride, 1}, grain * random.between(0, 3));
    };
    const DType index_dtype = random.pick({int32, int64});
    const Tensor indices = arena.integers("indices", index_dtype, slots, random.between(1, 3));
    const std::int64_t heads = random.between(1, 5);
    const std::int64_t head_bytes = random.pick({16, 80, 256, 1040});
    ops::StoreKvIndexArgs args = index_store(indices, limit, heads, head_bytes / element, random.one_in(2), rows);
    args.slots = options;
    CAPTURE(round, name_of(dtype), grain, tokens, heads, head_bytes);
    CHECK(index_store_errors(arena, args) == "");
  }
}

TEST_CASE("a slot out of range trips an assert that names store_kv_index and writes nothing",
          "[store_kv_index][fault]") {
  const std::array<std::int64_t, 3> slots{-1, (std::int64_t{1} << 32) + 2, 5};
  check_device_asserts("store_kv_index", slots.size(), [&](std::size_t index, Arena& arena) {
    ops::StoreKvIndexArgs args = dense_index_store(arena, Slots{slots.at(index)}, 8);
    args.idx_v_cache = arena.tensor("the shortest cache", bf16, {5, 128});
    arena.upload();
    ops::store_kv_index(rig().runtime, args, rig().stream);
  });
}

}  // namespace kjit::testing
