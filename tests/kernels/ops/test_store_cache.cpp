#include "kernels/ops/stores.hpp"

#include <unistd.h>

#include <array>
#include <filesystem>
#include <future>
#include <utility>
#include <vector>

#include "kernels/harness/faults.hpp"
#include "support/catch.hpp"

// Emulated: store_cache row_bytes=4,92,128,192,196,200,256,384,392,400,512,1024,2048,4096
// Emulated: store_cache row_bytes=92 v_row_bytes=512
// Emulated: store_cache row_bytes=256,384 v_row_bytes=256,384

namespace kjit::testing {
namespace {

using Slots = std::vector<std::int64_t>;

constexpr std::array<std::int64_t, 8> kWidths{64, 128, 256, 512, 1024, 96, 98, 100};

void preload_widths() {
  preload(ops::store_cache_template(), "row_bytes=128,256,512,1024,2048,4096,192,196,200,384,392,400");
}

/// Each power of two, and a number a little above it: 1 to 16399.
std::vector<std::int64_t> batch_sizes() {
  std::vector<std::int64_t> sizes;
  for (int power = 0; power <= (is_emulated() ? 8 : 14); ++power) {
    sizes.insert(sizes.end(), {1 << power, (1 << power) + power + 1});
  }
  return sizes;
}

}  // namespace

TEST_CASE("store_cache writes its rows and nothing else at every batch size and width", "[store_cache]") {
  preload_widths();
  Random random(1);
  for (const std::int64_t tokens : batch_sizes()) {
    for (const std::int64_t width : kWidths) {
      const std::int64_t rows = tokens + tokens / 4 + 16;
      Arena arena;
      CAPTURE(tokens, width);
      CHECK(store_errors(arena, dense_store(arena, random.distinct(tokens, rows), rows, width)) == "");
    }
  }
}

TEST_CASE("store_cache is right for every dtype and index type and valid num_split", "[store_cache]") {
  preload_widths();
  const DType dtype = GENERATE(fp16, bf16, fp32);
  const DType index_dtype = GENERATE(int32, int64);
  const std::int64_t tokens = GENERATE(1, 7, 128);
  Random random(2);
  for (const std::int64_t width : kWidths) {
    Arena arena;
    ops::StoreCacheArgs args = dense_store(arena, random.distinct(tokens, 160), 160, width, dtype, index_dtype);
    for (const std::int64_t num_split : {0, 1, 2, 4}) {
      if (num_split > 1 && width * size_of(dtype) % (128 * num_split) != 0) continue;
      args.num_split = num_split;
      arena.set_integers(args.indices, random.distinct(tokens, 160));
      arena.scramble(args.k);
      arena.scramble(args.v);
      CAPTURE(name_of(dtype), name_of(index_dtype), tokens, width, num_split);
      CHECK(store_errors(arena, args) == "");
    }
  }
}

TEST_CASE("store_cache is usable on this GPU for common rows", "[store_cache]") {
  preload_widths();
  const Support support = ops::can_use_store_cache(rig().runtime, GENERATE(128, 256, 1024, 2048));
  INFO(support.reason());
  CHECK(static_cast<bool>(support));
}

TEST_CASE("store_cache takes views into a fused projection and an interleaved cache", "[store_cache][sanitizer]") {
  const bool with_heads = GENERATE(false, true);
  const DType index_dtype = GENERATE(int32, int64);
  Arena arena;
  const Tensor qkv = arena.tensor("qkv", bf16, {37, 1024 + 256 + 256});
  const Tensor cache = arena.tensor("cache", bf16, {64, 256 + 256});
  const auto view = [&](const Tensor& whole, std::int64_t first) {
    return with_heads ? split_heads(columns(whole, first, 256), 2) : columns(whole, first, 256);
  };
  CAPTURE(with_heads, name_of(index_dtype));
  CHECK(store_errors(arena, {.k = view(qkv, 1024),
                             .v = view(qkv, 1280),
                             .k_cache = view(cache, 0),
                             .v_cache = view(cache, 256),
                             .indices = arena.integers("indices", index_dtype, Random(3).distinct(37, 64), 3)}) == "");
}

TEST_CASE("store_cache takes K and V of different widths", "[store_cache][sanitizer]") {
  const auto [k_width, v_width] = GENERATE(std::pair(192, 128), std::pair(128, 192), std::pair(46, 256));
  Arena arena;
  CAPTURE(k_width, v_width);
  CHECK(store_errors(arena, {.k = arena.tensor("k", bf16, {19, k_width}),
                             .v = arena.tensor("v", bf16, {19, v_width}),
                             .k_cache = arena.tensor("k_cache", bf16, {24, k_width}),
                             .v_cache = arena.tensor("v_cache", bf16, {24, v_width}),
                             .indices = arena.integers("indices", int32, Random(4).distinct(19, 24))}) == "");
}

TEST_CASE("store_cache is right when any one address or stride is poorly aligned", "[store_cache][sanitizer]") {
  const std::int64_t width = GENERATE(256, 92);
  const std::int64_t skew = GENERATE(8, 4, 2, 1);
  const bool in_stride = GENERATE(false, true);
  for (const std::string skewed : {"k", "v", "k_cache", "v_cache"}) {
    Arena arena;
    const auto rows = [&](const std::string& name, std::int64_t count) {
      const std::int64_t own = name == skewed ? skew : 0;
      return arena.tensor(name, uint8, {count, width}, {width + (in_stride ? own : 0), 1}, in_stride ? 0 : own);
    };
    CAPTURE(width, skew, in_stride, skewed);
    CHECK(store_errors(arena, {.k = rows("k", 5),
                               .v = rows("v", 5),
                               .k_cache = rows("k_cache", 8),
                               .v_cache = rows("v_cache", 8),
                               .indices = arena.integers("indices", int64, Slots{7, 0, 3, 1, 6})}) == "");
  }
}

TEST_CASE("store_cache writes the last slot below size_limit", "[store_cache][sanitizer]") {
  Arena arena;
  ops::StoreCacheArgs args = dense_store(arena, Slots{9, 0, 4}, 16, 46);
  args.slots.size_limit = 10;
  CHECK(store_errors(arena, args) == "");
}

TEST_CASE("store_cache leaves the reserved slot untouched", "[store_cache][sanitizer]") {
  const std::int64_t reserved = GENERATE(0, 3);
  Arena arena;
  ops::StoreCacheArgs args = dense_store(arena, Slots{5, reserved, reserved, 3 - reserved}, 8, 128);
  args.slots.reserved_skip_index = reserved;
  CHECK(store_errors(arena, args) == "");
}

TEST_CASE("store_cache skips negative slots when asked to", "[store_cache][sanitizer]") {
  const DType index_dtype = GENERATE(int32, int64);
  const std::int64_t far = index_dtype == int32 ? INT32_MIN : 1 - (std::int64_t{1} << 32);  // Its low half is 1.
  Arena arena;
  ops::StoreCacheArgs args = dense_store(arena, Slots{-1, 2, far, 0, -7}, 8, 128, bf16, index_dtype);
  args.slots.skip_negative = true;
  CHECK(store_errors(arena, args) == "");
}

TEST_CASE("store_cache of zero rows changes nothing", "[store_cache][sanitizer]") {
  Arena arena;
  CHECK(store_errors(arena, dense_store(arena, {}, 8, 128)) == "");
}

TEST_CASE("store_cache matches the reference on random layouts and options", "[store_cache]") {
  // Few sizes, since each is a compile.
  const auto [k_bytes, v_bytes] = GENERATE(std::pair(4, 4), std::pair(92, 92), std::pair(200, 200), std::pair(92, 512),
                                           std::pair(384, 256), std::pair(256, 384), std::pair(2048, 2048));
  for (int round = 0; round < (is_emulated() ? 40 : 15); ++round) {
    Random random(static_cast<std::uint64_t>((k_bytes * 4096 + v_bytes) * 100 + round));
    const DType dtype = random.pick({uint8, uint8, bf16, fp32});
    const std::int64_t element = size_of(dtype);
    const std::int64_t grain = std::max<std::int64_t>(element, random.pick({1, 2, 4, 8, 16, 16}));
    const std::int64_t tokens = random.between(1, 40);
    const std::int64_t limit = tokens + random.between(0, 9);

    const ops::SlotOptions options{.size_limit = random.one_in(2) ? limit : 0,
                                   .reserved_skip_index = random.one_in(3) ? random.between(0, limit - 1) : -1,
                                   .skip_negative = random.one_in(3)};
    Slots slots = random.distinct(tokens, limit);
    for (std::int64_t& slot : slots) {
      if (options.reserved_skip_index >= 0 && random.one_in(5)) slot = options.reserved_skip_index;
      if (options.skip_negative && random.one_in(5)) slot = random.between(-3, -1);
    }

    Arena arena;
    const auto rows = [&](const char* name, std::int64_t count, std::int64_t bytes) {
      const std::int64_t stride = bytes + grain * random.between(0, 3);
      return arena.tensor(name, dtype, {count, bytes / element}, {stride / element, 1}, grain * random.between(0, 3));
    };
    const DType index_dtype = random.pick({int32, int64});
    CAPTURE(k_bytes, v_bytes, round, name_of(dtype), grain, tokens);
    CHECK(store_errors(arena, {.k = rows("k", tokens, k_bytes),
                               .v = rows("v", tokens, v_bytes),
                               .k_cache = rows("k_cache", limit + random.between(0, 2), k_bytes),
                               .v_cache = rows("v_cache", limit + random.between(0, 2), v_bytes),
                               .indices = arena.integers("indices", index_dtype, slots, random.between(1, 3)),
                               .slots = options}) == "");
  }
}

TEST_CASE("store_cache can be captured while its kernel is still to be compiled", "[store_cache]") {
  Arena arena;
  const ops::StoreCacheArgs args = dense_store(arena, Slots{3, 0, 7}, 8, 128);
  arena.upload();

  Config config = rig().config;
  config.cache_dir = std::filesystem::temp_directory_path() / ("kjit-cold-" + std::to_string(getpid()));
  config.cache_read_dirs.clear();
  Runtime cold(config);
  const gpu::Graph graph(rig().device, rig().stream, [&] { ops::store_cache(cold, args, rig().stream); });
  std::filesystem::remove_all(config.cache_dir);
  CHECK(cold.stats().compiles == 1);
  CHECK(arena.differences() == "");

  graph.replay(rig().stream);
  expect_stored(arena, args);
  CHECK(arena.differences() == "");
}

// Not for compute-sanitizer, which counts the driver's answer "no context" as an error.
TEST_CASE("store_cache works from a thread that has no context", "[store_cache]") {
  Runtime unused(rig().config);
  Runtime& runtime = GENERATE(false, true) ? unused : rig().runtime;
  Arena arena;
  const ops::StoreCacheArgs args = dense_store(arena, Slots{3, 0, 7}, 8, 128);
  arena.upload();
  std::async(std::launch::async, [&] { ops::store_cache(runtime, args, rig().stream); }).get();
  expect_stored(arena, args);
  CHECK(arena.differences() == "");
}

TEST_CASE("a slot out of range trips an assert that names store_cache and writes nothing", "[store_cache][fault]") {
  struct Case {
    std::int64_t slot = 0;
    DType index_dtype = int64;
    ops::SlotOptions options;
  };
  const std::array<Case, 4> cases{{{8, int32, {}},
                                   {5, int64, {.size_limit = 5}},
                                   {-1, int32, {}},
                                   {(std::int64_t{1} << 32) + 2, int64, {.skip_negative = true}}}};
  check_device_asserts("store_cache", cases.size(), [&](std::size_t index, Arena& arena) {
    const Case& bad = cases.at(index);
    ops::StoreCacheArgs args = dense_store(arena, Slots{bad.slot}, 8, 128, bf16, bad.index_dtype);
    args.slots = bad.options;
    arena.upload();
    ops::store_cache(rig().runtime, args, rig().stream);
  });
}

}  // namespace kjit::testing
