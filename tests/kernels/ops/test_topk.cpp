// Top-k's arguments, outputs and settings.

#include "kernels/ops/topk.hpp"

#include <tuple>

#include "support/catch.hpp"

// Emulated: topk_v1 topk=512,1024

namespace kjit::testing {
namespace {

/// A row for each path.
Lengths every_path() { return {300, 5001, kLongRow, kFilteredRow}; }

}  // namespace

TEST_CASE("topk_v1 runs with k of 512 and 1024 in one process", "[topk][sanitizer]") {
  preload_topk();
  for (const std::int64_t k : {512, 1024}) {
    CAPTURE(k);
    CHECK(ops::can_use_topk(rig().runtime, k, 1).reason() == "");
    CHECK(topk_errors({.lengths = every_path(), .k = k, .version = 1}) == "");
  }
}

TEST_CASE("top-k gives raw indices and ascending positions when asked to", "[topk][sanitizer]") {
  const bool raw = GENERATE(false, true);
  const bool sorted = GENERATE(false, true);
  CAPTURE(raw, sorted);
  CHECK(topk_errors({.lengths = every_path(), .k = 700, .raw = raw, .sorted = sorted}) == "");
}

TEST_CASE("top-k is right with each size of block and cluster", "[topk][sanitizer]") {
  const std::int64_t width = GENERATE(as<std::int64_t>{}, 4096, kLongRow);
  for (const std::int64_t rows : row_counts()) {
    Lengths lengths(static_cast<std::size_t>(rows), 3);
    lengths.front() = 2500;
    lengths.back() = width;
    CAPTURE(width, rows);
    CHECK(topk_errors({.lengths = lengths, .k = 64, .scores = scores_named(rows % 3 == 0 ? "relu" : "normal")}) == "");
  }
}

TEST_CASE("top-k takes a negative length as zero", "[topk][sanitizer]") {
  const std::int64_t width = GENERATE(as<std::int64_t>{}, 1024, kLongRow);
  CHECK(topk_errors({.lengths = {-4, -1, 0, 1, INT32_MIN}, .width = width}) == "");
  // The low half of the first is 900.
  CHECK(topk_errors({.lengths = {900 - (std::int64_t{1} << 32), INT64_MIN}, .width = width, .length_dtype = int64}) ==
        "");
}

TEST_CASE("top-k clamps a length to the scores' width and the page table's reach", "[topk][sanitizer]") {
  const auto [width, pages] = GENERATE(table<std::int64_t, std::int64_t>(
      {{301, 100}, {3001, 100}, {kLongRow, 2000}, {3001, 2}, {kLongRow, 40}, {2 * kLongRow, kLongRow / 64}}));
  CAPTURE(width, pages);
  CHECK(topk_errors({.lengths = {width + 1, INT32_MAX}, .width = width, .pages = pages}) == "");
  CHECK(topk_errors(
            {.lengths = {(std::int64_t{1} << 32) + 5}, .width = width, .pages = pages, .length_dtype = int64}) == "");
}

TEST_CASE("top-k ignores what lies past a row's length in a wide buffer", "[topk]") {
  CHECK(topk_errors({.lengths = {0, 512, 513, 1000, 4095, 4097, 9001, kLongRow}, .width = 262144}) == "");
}

TEST_CASE("top-k takes any page size", "[topk]") {
  const std::int64_t page_size = GENERATE(1, 3, 7, 64, 1000, 32769, (1 << 24) + 1, 1 << 30, INT32_MAX);
  CAPTURE(page_size);
  CHECK(topk_errors({.lengths = every_path(), .page_size = page_size}) == "");
}

TEST_CASE("top-k is right on rows that are not aligned", "[topk][sanitizer]") {
  const auto [gap, offset] = GENERATE(table<std::int64_t, std::int64_t>({{0, 0}, {1, 1}, {1, 2}, {1, 3}}));
  CAPTURE(gap, offset);
  CHECK(topk_errors({.lengths = {514, 5001, kLongRow - 1, kLongRow, kFilteredRow},
                     .scores = scores_named("high at both ends"),
                     .length_stride = 3,
                     .gap = gap,
                     .offset = offset}) == "");
}

TEST_CASE("top-k of zero rows succeeds", "[topk][sanitizer]") {
  CHECK(topk_errors({.lengths = {}, .width = 4096, .version = GENERATE(1, 2)}) == "");
}

TEST_CASE("top-k is the same without clusters and without PDL", "[topk][sanitizer]") {
  Config config = rig().config;
  std::tie(config.clusters, config.pdl) = GENERATE(table<bool, bool>({{false, true}, {true, false}, {false, false}}));
  Runtime runtime(config);
  CAPTURE(config.clusters, config.pdl);
  CHECK(topk_errors({.lengths = {kLongRow, 5001, 2 * kLongRow, 9}, .scores = mixed_scores()}, runtime) == "");
}

TEST_CASE("a captured top-k follows the lengths of each replay", "[topk][sanitizer]") {
  TopkCall call({.lengths = every_path(), .scores = mixed_scores(), .version = GENERATE(1, 2)});
  REQUIRE(rerun(call) == "");
  const gpu::Graph graph(rig().device, rig().stream, [&] { call.launch(); });
  for (const Lengths& lengths : {Lengths{kFilteredRow, -1, 700, kLongRow}, Lengths{4000, kLongRow - 9, 512, 0}}) {
    call.refill(lengths);
    call.arena.upload();
    graph.replay(rig().stream);
    CAPTURE(lengths);
    CHECK(call.errors() == "");
  }
}

TEST_CASE("top-k picks the same set from tied scores in every replay", "[topk]") {
  const Scores scores = [](Draw& d) { return d.row < 3 ? 0.0F : static_cast<float>(d.below(200)); };
  TopkCall call({.lengths = {8192, kLongRow, kFilteredRow, 8192, kLongRow, kFilteredRow}, .scores = scores});
  REQUIRE(rerun(call) == "");
  const gpu::Graph graph(rig().device, rig().stream, [&] { call.launch(); });
  for (int replay = 0; replay < (is_emulated() ? 3 : 100); ++replay) {
    call.arena.scramble(call.args.out_page_indices);
    call.arena.upload();
    graph.replay(rig().stream);
    CAPTURE(replay);
    REQUIRE(call.errors() == "");
  }
}

TEST_CASE("the plan lists the rows that are longer than static_threshold", "[topk][sanitizer]") {
  const std::int64_t rows = GENERATE(0, 1, 31, 255, 256, 257, 1100);
  const DType dtype = GENERATE(int32, int64);
  Random random(44);
  Lengths lengths(static_cast<std::size_t>(rows));
  for (std::int64_t& length : lengths) length = random.pick({-5, 0, 1, 2, 4999, 5000, 5001, 300000, INT32_MAX});
  Arena arena;
  const Tensor seq_lens = arena.integers("seq_lens", dtype, lengths, dtype == int64 ? 2 : 1);
  const Tensor plan = arena.tensor("plan", int32, {rows + 1, 2}, {dtype == int64 ? 3 : 2, 1});
  for (const std::int64_t threshold : {1, 5000, INT32_MAX}) {
    arena.upload();
    ops::plan_topk_v2(rig().runtime, {seq_lens, plan, threshold}, rig().stream);
    expect_plan(arena, seq_lens, plan, threshold);
    CAPTURE(rows, name_of(dtype), threshold);
    CHECK(arena.differences() == "");
  }
}

TEST_CASE("a plan that chooses its threshold lists the rows above it, and serves topk_v2", "[topk][sanitizer]") {
  TopkCall call({.lengths = {kLongRow, 100, 4 * kLongRow, 5000}});
  const Tensor plan = call.arena.tensor("plan", int32, {5, 2});
  call.plan = plan;
  call.arena.upload();
  ops::plan_topk_v2(rig().runtime, {call.args.seq_lens, plan}, rig().stream);
  call.launch();

  const std::int32_t threshold = download<std::int32_t>(plan).front();
  CHECK(threshold > 0);
  expect_plan(call.arena, call.args.seq_lens, plan, threshold);
  CHECK(call.errors() == "");
}

TEST_CASE("a stale or garbage plan does not change what topk_v2 selects", "[topk][sanitizer]") {
  TopkCall call({.lengths = {kLongRow, 2000, kLongRow + 999}});
  const Tensor plan = call.arena.tensor("plan", int32, {4, 2});
  call.plan = plan;
  CHECK(rerun(call) == "");

  for (const std::int32_t everywhere : {0, -1, INT32_MIN, INT32_MAX}) {
    std::fill_n(call.arena.host<std::int32_t>(plan), 8, everywhere);
    CAPTURE(everywhere);
    CHECK(rerun(call) == "");
  }

  expect_plan(call.arena, call.arena.integers("earlier", int32, Lengths{5, 900000, 0}), plan, kLongRow + 1);
  CHECK(rerun(call) == "");
}

}  // namespace kjit::testing
