// Top-k on rows that are long enough to be filtered, by one block and by a cluster.

#include <algorithm>
#include <limits>

#include "kernels/ops/topk.hpp"
#include "support/catch.hpp"

namespace kjit::testing {
namespace {

using kernels::kMaxCandidates;

/// A batch size, and a length that is filtered in it.
struct Shape {
  std::int64_t rows;
  std::int64_t length;
  std::int64_t room;  ///< For a row's survivors, on a GPU that has clusters.
};

/// A small block, a block that has its multiprocessor to itself, and a cluster of two.
std::vector<Shape> filtered_shapes() {
  const std::int64_t all = rig().gpu.multiprocessors;
  return {{all + 1, 2 * kMaxDirectShare, kMaxCandidates},
          {all / 2 + 1, 2 * kLongestDirectRow, kernels::kMaxCandidatesRoomy},
          {all / 4 + 1, 4 * kMaxDirectShare, std::int64_t{2} * kMaxCandidates}};
}

/// The first `count` rows are long, and the rest cost nothing.
Lengths long_rows(const Shape& shape, std::int64_t count) {
  Lengths lengths(static_cast<std::size_t>(shape.rows));
  std::fill_n(lengths.begin(), std::min(count, shape.rows), shape.length);
  return lengths;
}

}  // namespace

TEST_CASE("top-k is exact where each size of cluster begins to filter", "[topk][sanitizer]") {
  for (std::int64_t blocks = 2; blocks <= kernels::kMaxTopkCluster; blocks *= 2) {
    const std::int64_t rows = rig().gpu.multiprocessors / (2 * blocks) + 1;
    for (const std::int64_t length : {blocks * kMaxDirectShare, blocks * kMaxDirectShare + 1}) {
      CAPTURE(blocks, rows, length);
      CHECK(topk_errors({.lengths = long_rows({rows, length, 0}, 1)}) == "");
    }
  }
}

TEST_CASE("top-k is exact on every distribution when a cluster filters", "[topk]") {
  const Shape shape{filtered_shapes().back().rows, 2 * kMaxDirectShare + 77, 0};
  for (std::int64_t first = 0; first < std::ssize(distributions()); first += shape.rows) {
    CAPTURE(first);
    CHECK(topk_errors({.lengths = long_rows(shape, shape.rows), .k = 1000, .scores = mixed_scores(first)}) == "");
  }
}

TEST_CASE("top-k is exact when the sampled scores are unlike the rest", "[topk][sanitizer]") {
  const float sampled = GENERATE(100.0F, -100.0F, std::numeric_limits<float>::quiet_NaN());
  // A row for each stride that the filter might choose.
  const Scores scores = [&](Draw& d) { return d.normal() + (d.sampled(d.length / 1024 << d.row) ? sampled : 0); };
  for (const Shape& shape : filtered_shapes()) {
    CAPTURE(sampled, shape.rows);
    CHECK(topk_errors({.lengths = long_rows(shape, 2), .scores = scores}) == "");
  }
}

TEST_CASE("top-k is exact when about k scores pass the filter, or about as many as it has room for", "[topk]") {
  // The samples are all 0, so the bar is 0: the positive scores pass, and a few dozen of the samples. Each row has
  // fewer positive scores than the last.
  const std::int64_t step = is_emulated() ? 30 : 1;
  const std::int64_t count = is_emulated() ? 3 : 128;
  for (const Shape& shape : filtered_shapes()) {
    for (const std::int64_t limit : {std::int64_t{512}, shape.room}) {
      for (std::int64_t first = 0; first < count; first += shape.rows) {
        const Scores scores = [&, high = Lengths(static_cast<std::size_t>(shape.rows))](Draw& d) mutable {
          if (d.sampled(d.length / 512)) return 0.0F;
          const std::int64_t wanted = limit - (first + d.row) * step;
          std::int64_t& made = high.at(static_cast<std::size_t>(d.row));
          if (made * (d.length - 64) >= wanted * d.position || made == wanted) return -1 - d.uniform();
          ++made;
          return 1 + d.uniform();
        };
        CAPTURE(shape.rows, limit, first);
        CHECK(topk_errors({.lengths = long_rows(shape, count - first), .scores = scores}) == "");
      }
    }
  }
}

}  // namespace kjit::testing
