// What topk_select adds, and the sharing of long rows in large batches.

#include <algorithm>
#include <array>

#include "kernels/harness/faults.hpp"
#include "kernels/ops/topk.hpp"
#include "support/catch.hpp"

namespace kjit::testing {
namespace {

using Output = TopkForm::Output;

/// Too many rows for a cluster each, so that spare blocks take the long ones, which are spread among short ones.
Lengths among_short_rows(const Lengths& long_rows) {
  Lengths lengths(static_cast<std::size_t>(rig().gpu.multiprocessors / 4) + 2 * long_rows.size(), 600);
  for (std::size_t row = 0; row < long_rows.size(); ++row) lengths[lengths.size() - 1 - 2 * row] = long_rows[row];
  return lengths;
}

}  // namespace

TEST_CASE("topk_select writes positions, offsets or pages for windows at every alignment", "[topk][sanitizer]") {
  const auto [dtype, output] = GENERATE(table<DType, Output>(
      {{fp32, Output::kPaged}, {fp32, Output::kOffset}, {bf16, Output::kPaged}, {bf16, Output::kPositions}}));
  const Lengths lengths{300, 513, 4096, 5001, 8193, 700, 9000, kLongRow};
  CAPTURE(name_of(dtype), output);
  CHECK(topk_errors({.lengths = lengths,
                     .scores = scores_named("high at both ends"),
                     .width = kLongRow + 40,
                     .form = {{dtype, output, {0, 1, 2, 3, 4, 1005, 30, 7}}}}) == "");
}

TEST_CASE("topk_select picks nothing from around a window of NaN", "[topk][sanitizer]") {
  const DType dtype = GENERATE(fp32, bf16);
  CHECK(topk_errors({.lengths = {40, 200, 5000, 20000},
                     .k = 32,
                     .scores = scores_named("NaN"),
                     .width = 20010,
                     .form = {{dtype, Output::kPositions, {1, 3, 7, 5}}}}) == "");
}

TEST_CASE("topk_select clamps a window to its row", "[topk][sanitizer]") {
  const DType dtype = GENERATE(fp32, bf16);
  constexpr std::int64_t kWidth = 3001;
  const Lengths starts{-5, INT64_MIN, 1000, 2999, kWidth, kWidth + 1, (std::int64_t{1} << 32) + 1, 9};
  CHECK(topk_errors({.lengths = {900, 4000, kWidth, 900, 900, 900, 900, -1},
                     .width = kWidth,
                     .length_dtype = int64,
                     .length_stride = 2,
                     .gap = 0,
                     .form = {{dtype, Output::kOffset, starts}}}) == "");
}

TEST_CASE("topk_select finds each row's page table, and an empty row needs none", "[topk][sanitizer]") {
  const std::int64_t page_size = GENERATE(1, 64);
  const TopkForm form{.starts = {0, 0, 5, 9, 0}, .row_to_table = {5, 5, 0, 2, -1}};
  CHECK(topk_errors({.lengths = {300, 5001, kLongRow, 900, 0},
                     .width = kLongRow + 5,
                     .page_size = page_size,
                     .sorted = page_size == 1,
                     .form = form}) == "");
}

TEST_CASE("a page table out of range trips an assert that names topk_select and writes nothing", "[topk][fault]") {
  const std::array<std::int64_t, 3> tables{2, -1, std::int64_t{1} << 32};
  check_device_asserts("topk_select", tables.size(), [&](std::size_t index, Arena& arena) {
    const ops::TopkSelectArgs args{.scores = arena.tensor("scores", fp32, {1, 1000}),
                                   .seq_lens = arena.integers("seq_lens", int32, Lengths{index == 0 ? 9 : 1000}),
                                   .out_indices = arena.tensor("out_indices", int32, {1, 64}),
                                   .page_tables = arena.tensor("page_tables", int32, {2, 16}),
                                   .row_to_table = arena.integers("row_to_table", int64, Lengths{tables.at(index)}),
                                   .page_size = 64};
    arena.upload();
    ops::topk_select(rig().runtime, args, rig().stream);
  });
}

TEST_CASE("topk_select takes a k up to 4096", "[topk][sanitizer]") {
  const auto [dtype, k] = GENERATE(table<DType, std::int64_t>({{fp32, 2049}, {fp32, 4096}, {bf16, 4096}}));
  CAPTURE(name_of(dtype), k);
  CHECK(topk_errors({.lengths = {k - 1, k + 1, 3 * k, 2 * kLongRow}, .k = k, .sorted = k == 2049, .form = {{dtype}}}) ==
        "");
}

TEST_CASE("topk_select is exact on every distribution in bf16", "[topk]") {
  const Lengths lengths = is_emulated() ? Lengths{3001, 21003} : Lengths{3001, 16384, kLongRow, 262144};
  const auto count = std::ssize(distributions());
  for (const std::int64_t length : lengths) {
    // With the second, each row has a small block to itself, and with the first a team.
    for (const std::int64_t rows : is_emulated() ? Lengths{count} : Lengths{7, 600}) {
      for (std::int64_t first = 0; first < count; first += rows) {
        CAPTURE(length, rows, first);
        CHECK(topk_errors({.lengths = Lengths(static_cast<std::size_t>(rows), rows > 100 ? length / 4 + 1 : length),
                           .scores = mixed_scores(first),
                           .form = {{bf16}}}) == "");
      }
    }
  }
}

TEST_CASE("spare blocks serve teams of every size side by side", "[topk][sanitizer]") {
  const auto [name, sorted] = GENERATE(table<const char*, bool>({{"normal", false}, {"few values", true}}));
  CAPTURE(name);
  CHECK(topk_errors({.lengths = among_short_rows({9000, 140000, 30000, 12000, 16000}),
                     .scores = scores_named(name),
                     .sorted = sorted}) == "");
}

TEST_CASE("a shared row is right when its window is shorter than its stated length", "[topk][sanitizer]") {
  constexpr std::int64_t kWidth = 40000;
  const Lengths lengths = among_short_rows({kWidth, kWidth, kWidth});
  Lengths starts(lengths.size(), kWidth - 9001);
  starts.back() = kWidth - 100;
  starts[starts.size() - 3] = kWidth - 3001;
  CHECK(topk_errors({.lengths = lengths, .form = {{fp32, Output::kOffset, starts}}}) == "");
}

TEST_CASE("top-k is exact on batches with more long rows than spare blocks", "[topk]") {
  for (std::uint64_t round = 0; round < (is_emulated() ? 2U : 24U); ++round) {
    Random random(4700 + round);
    Lengths lengths(static_cast<std::size_t>(is_emulated() ? 12 + 14 * round : random.between(8, 520)));
    const std::int64_t longest = is_emulated() ? 36000 : random.pick({40000, 170000});
    for (std::int64_t& length : lengths) length = random.between(0, longest) >> random.between(0, 3);
    const DType dtype = random.pick({fp32, bf16});
    CAPTURE(round, name_of(dtype), lengths);
    CHECK(topk_errors({.lengths = lengths,
                       .k = random.pick({512, 2048, 4096}),
                       .scores = mixed_scores(random.between(0, 99)),
                       .width = longest,
                       .form = {{dtype}}}) == "");
  }
}

}  // namespace kjit::testing
