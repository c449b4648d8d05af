// Which positions top-k selects, over scores, lengths and batch sizes.

#include <algorithm>
#include <array>
#include <bit>
#include <limits>
#include <set>

#include "kernels/ops/topk.hpp"
#include "support/catch.hpp"

namespace kjit::testing {
namespace {

using kernels::kMaxCandidates;
using kernels::kMaxDirectRow;
using kernels::kMaxTies;

/// Where a path, a loop's last round or a slice may begin, in ascending order.
Lengths lengths_around_boundaries(const Lengths& steps) {
  std::set<std::int64_t> boundaries{kernels::kMaxSoloRow, kMaxTies, kMaxDirectRow, kMaxCandidates, kernels::kMaxTopk};
  for (std::int64_t power = 1; power <= 65536; power *= 2) boundaries.insert(power);
  for (std::int64_t multiple = 4096; multiple <= 65536; multiple += 4096) boundaries.insert(multiple);
  std::set<std::int64_t> lengths;
  for (const std::int64_t boundary : boundaries) {
    for (const std::int64_t step : steps) lengths.insert({std::max<std::int64_t>(boundary - step, 0), boundary + step});
  }
  return {lengths.begin(), lengths.end()};
}

Lengths repeated(std::int64_t count, std::int64_t length) { return Lengths(static_cast<std::size_t>(count), length); }

}  // namespace

TEST_CASE("top-k is exact on every distribution", "[topk]") {
  preload_topk();
  const Lengths lengths = is_emulated() ? Lengths{3001, kLongRow}
                                        : Lengths{2049, 3001, 8320, 16384, kMaxDirectRow, kLongRow, 65536, 262144};
  const Lengths ks = is_emulated() ? Lengths{512} : Lengths{1, 512, 1024, 2048};
  for (const Distribution& distribution : distributions()) {
    for (const std::int64_t k : ks) {
      CAPTURE(distribution.name, k);
      CHECK(topk_errors({.lengths = lengths, .k = k, .scores = distribution.score, .version = k == 1024 ? 1 : 2}) ==
            "");
    }
  }
}

TEST_CASE("top-k is exact on every distribution when rows outnumber multiprocessors", "[topk]") {
  const std::int64_t rows = std::max(std::ssize(distributions()), std::int64_t{2} * rig().gpu.multiprocessors + 1);
  const std::int64_t length = GENERATE(as<std::int64_t>{}, 4099, kMaxDirectRow - 1, kLongRow);
  CAPTURE(length);
  CHECK(topk_errors({.lengths = repeated(rows, length), .k = 2048, .scores = mixed_scores()}) == "");
}

TEST_CASE("top-k is exact on every distribution when small blocks share a short row", "[topk]") {
  for (std::int64_t first = 0; first < std::ssize(distributions()); first += 2) {
    CAPTURE(first);
    CHECK(topk_errors({.lengths = {16384, 8195}, .k = first % 4 == 0 ? 512 : 2048, .scores = mixed_scores(first)}) ==
          "");
  }
}

TEST_CASE("top-k is exact when the best scores lie far outside the rest, at any alignment", "[topk][sanitizer]") {
  // A glance at a row this long reads only near multiples of 256, so it sees none of the high scores.
  const Scores scores = [](Draw& d) { return d.position % 256 / 16 == 8 ? 1e6F * (1 + d.uniform()) : d.normal(); };
  const std::int64_t offset = GENERATE(0, 1, 3);
  CAPTURE(offset);
  CHECK(topk_errors({.lengths = {16384, 16384}, .scores = scores, .offset = offset}) == "");
}

TEST_CASE("top-k is exact at every length around a boundary, at every batch size", "[topk]") {
  preload_topk();
  const Lengths counts = row_counts();
  const Lengths all = lengths_around_boundaries(is_emulated() ? Lengths{0, 1} : Lengths{0, 1, 2, 3, 4, 5, 33, 129});
  Random random(41);
  for (std::size_t turn = 0; turn < counts.size(); ++turn) {
    const std::int64_t rows = counts[turn];
    // The emulator has time for each length once, so there the batch sizes take turns.
    const std::size_t step = is_emulated() ? counts.size() : 1;
    for (std::size_t next = turn % step; next < all.size();) {
      Lengths lengths = repeated(rows, 7);
      for (std::size_t row = 0; row < lengths.size() && next < all.size(); ++row, next += step)
        lengths[row] = all[next];
      const std::int64_t k = random.pick({1, 100, 512, 512, 1024, 2048});
      const int version = (k == 512 || k == 1024) && random.one_in(2) ? 1 : 2;
      const std::string_view name = random.pick({"normal", "normal", "high at both ends", "few values"});
      CAPTURE(rows, k, version, name, lengths.front());
      CHECK(topk_errors({.lengths = lengths, .k = k, .scores = scores_named(name), .version = version}) == "");
    }
  }
}

TEST_CASE("top-k is exact at widths around a boundary, at every batch size", "[topk]") {
  const Lengths widths =
      is_emulated() ? Lengths{8192, 8193, 12289, 16385, kMaxDirectRow, kMaxDirectRow + 1, kLongestDirectRow + 1}
                    : Lengths{1024,
                              2048,
                              2049,
                              4096,
                              4097,
                              8192,
                              8193,
                              12288,
                              12289,
                              16384,
                              16385,
                              kMaxDirectRow,
                              kMaxDirectRow + 1,
                              kLongestDirectRow,
                              kLongestDirectRow + 1};
  Random random(42);
  for (const std::int64_t rows : is_emulated() ? Lengths{1, row_counts().back()} : row_counts()) {
    for (const std::int64_t width : widths) {
      Lengths lengths = repeated(rows, 0);
      for (std::int64_t& length : lengths) length = random.between(0, is_emulated() ? 300 : width);
      lengths.front() = width - 1;
      lengths.back() = width;
      CAPTURE(rows, width);
      CHECK(topk_errors({.lengths = lengths, .scores = scores_named("high at both ends")}) == "");
    }
  }
}

TEST_CASE("top-k takes every k from 1 to 2048", "[topk]") {
  Lengths ks{1, 2, 3, 33, 129, 769, 2047, 2048};
  if (!is_emulated()) {
    for (std::int64_t k = 4; k < 2047; ++k) {
      if (k % 64 <= 1 || k % 64 == 63 || k < 40) ks.push_back(k);
    }
  }
  for (const std::int64_t k : ks) {
    CAPTURE(k);
    CHECK(topk_errors({.lengths = {k - 1, k, k + 1, 2 * k + 3, kLongRow}, .k = k, .sorted = k % 2 == 1}) == "");
  }
}

TEST_CASE("top-k is exact however many scores crowd around the k-th", "[topk]") {
  const std::int64_t length = GENERATE(as<std::int64_t>{}, 5000, kLongRow);
  const std::uint32_t spread = GENERATE(1U, 40U);
  Lengths crowds{kMaxTies, kMaxTies + 1};
  if (!is_emulated()) crowds.insert(crowds.end(), {2, 31, 32, 33, 64, 65, kMaxTies - 1, 256, 257, 1024, 1025, 4000});
  for (const std::int64_t crowd : crowds) {
    // The selection takes one of the crowd, all but one, or all.
    const std::array<std::int64_t, 3> taken{1, std::min<std::int64_t>(crowd - 1, 500),
                                            std::min<std::int64_t>(crowd, 512)};
    const Scores scores = [&](Draw& d) {
      const std::int64_t above = d.k - taken.at(static_cast<std::size_t>(d.row));
      if (d.among(above)) return 5 + d.uniform();
      return d.among(above + crowd) ? std::bit_cast<float>(0x40100100U + d.below(spread)) : d.uniform();
    };
    CAPTURE(length, spread, crowd);
    CHECK(topk_errors({.lengths = repeated(3, length), .scores = scores}) == "");
  }
}

TEST_CASE("top-k takes 100 positives and then the first zeros", "[topk][sanitizer]") {
  const Scores scores = [](Draw& d) { return d.position >= 8220 ? 1 + d.uniform() : 0.0F; };
  TopkCall call({.lengths = {8320}, .k = 2048, .scores = scores, .sorted = true});
  REQUIRE(rerun(call) == "");
  CHECK(call.arena.integer(call.args.out_raw_indices.value(), {0, 1947}) == 1947);
  CHECK(call.arena.integer(call.args.out_raw_indices.value(), {0, 1948}) == 8220);
}

TEST_CASE("top-k tells 32768 neighbouring floats apart", "[topk]") {
  CHECK(topk_errors({.lengths = {32768}, .k = 2048, .scores = scores_named("neighbouring floats")}) == "");
}

TEST_CASE("top-k fills up with distinct positions when too few scores are finite", "[topk][sanitizer]") {
  const Scores scores = [](Draw& d) {
    if (d.row == 1) return std::numeric_limits<float>::quiet_NaN();
    return d.among(3) ? d.normal() : -std::numeric_limits<float>::infinity();
  };
  CHECK(topk_errors({.lengths = {1027, 1027}, .scores = scores}) == "");
}

TEST_CASE("top-k matches the reference on random cases", "[topk]") {
  preload_topk();
  for (std::uint64_t round = 0; round < (is_emulated() ? 25U : 150U); ++round) {
    Random random(4300 + round);
    const int version = random.pick({1, 2, 2});
    const std::int64_t k = version == 1 ? random.pick({512, 1024}) : random.between(1, random.pick({40, 2048, 2048}));
    const std::int64_t width = random.between(1, random.pick({3000, 20000, 70000, is_emulated() ? 70000 : 300000}));
    Lengths lengths = repeated(random.between(1, is_emulated() ? 5 : random.pick({4, 20, 40})), 0);
    for (std::int64_t& length : lengths) {
      length = random.one_in(4) ? k + random.between(-2, 2) : random.between(-width / 8, width + width / 4);
    }
    const auto page_size = random.pick<std::int64_t>({1, 16, 64, random.between(2, 5000)});
    CAPTURE(round, version, k, width, lengths, page_size);
    CHECK(topk_errors({.lengths = lengths,
                       .k = k,
                       .scores = mixed_scores(random.between(0, 99)),
                       .width = width,
                       .page_size = page_size,
                       .pages = random.one_in(4) ? random.between(1, width / page_size + 9) : 0,
                       .version = version,
                       .raw = random.one_in(2),
                       .sorted = random.one_in(3),
                       .length_dtype = random.pick({int32, int64}),
                       .length_stride = random.between(1, 3),
                       .gap = random.between(0, 5),
                       .offset = random.between(0, 3)}) == "");
  }
}

}  // namespace kjit::testing
