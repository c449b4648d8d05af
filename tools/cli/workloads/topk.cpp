#include "kjit/ops/topk.hpp"

#include <cmath>

#include "cli/workloads/arrays.hpp"
#include "cli/workloads/workloads.hpp"

namespace kjit::cli {
namespace {

using Ints = std::vector<std::int32_t>;

constexpr std::int32_t kUnwritten = -2;

Ints unwritten(std::int64_t count) { return Ints(static_cast<std::size_t>(count), kUnwritten); }

Ints narrowed(const std::vector<std::int64_t>& values) { return {values.begin(), values.end()}; }

std::vector<float> random_scores(Rig& rig, const TopkShape& shape) {
  std::normal_distribution<float> normal;
  return random_values(shape.rows * shape.width,
                       [&] { return shape.tied ? std::round(normal(rig.random)) : normal(rig.random); });
}

Ints random_lengths(Rig& rig, const TopkShape& shape) {
  std::vector<std::int64_t> lengths;
  if (shape.ragged) lengths = {-1, shape.k / 2, shape.width + 1};
  std::uniform_int_distribution<std::int64_t> uniform(shape.ragged ? 0 : shape.width, shape.width);
  while (std::ssize(lengths) < shape.rows) lengths.push_back(uniform(rig.random));
  lengths.resize(static_cast<std::size_t>(shape.rows));
  return narrowed(lengths);
}

class Topk : public Workload {
 public:
  Topk(Rig& rig, const TopkShape& shape, std::int64_t sets)
      : rig_(&rig),
        shape_(shape),
        pages_((shape.width + shape.page_size - 1) / shape.page_size),
        scores_(rig, random_scores(rig, shape), sets),
        lengths_(rig, random_lengths(rig, shape)),
        page_tables_(rig, narrowed(rig.distinct_slots(shape.rows * pages_, shape.rows * pages_)), sets),
        out_(rig, unwritten(shape.rows * shape.k), sets),
        raw_(rig, out_.host()),
        plan_(rig, unwritten(2 * (shape.rows + 1))) {
    if (shape.version == 2) ops::plan_topk_v2(rig.runtime, {.seq_lens = lengths(), .plan = plan()}, rig.stream);
  }

  void launch(std::int64_t set) const override {
    ops::TopkArgs args{.scores = Tensor::dense(scores_.device(set), fp32, {shape_.rows, shape_.width}),
                       .seq_lens = lengths(),
                       .page_tables = Tensor::dense(page_tables_.device(set), int32, {shape_.rows, pages_}),
                       .out_page_indices = Tensor::dense(out_.device(set), int32, {shape_.rows, shape_.k}),
                       .page_size = shape_.page_size,
                       .sorted = shape_.sorted};
    if (shape_.sorted) args.out_raw_indices = Tensor::dense(raw_.device(), int32, {shape_.rows, shape_.k});
    if (shape_.version == 1) return ops::topk_v1(rig_->runtime, args, rig_->stream);
    ops::topk_v2(rig_->runtime, args, plan(), rig_->stream);
  }

  void verify() const override {
    Ints found = out_.download();
    Ints expected(found.size(), -1);
    Ints expected_raw(found.size(), -1);
    for (std::int64_t row = 0; row < shape_.rows; ++row) {
      const Ints picks = best_positions(row);
      const auto table = page_tables_.host().begin() + row * pages_;
      const std::int64_t first = row * shape_.k;
      std::ranges::copy(picks, expected_raw.begin() + first);
      std::ranges::transform(picks, expected.begin() + first, [&](std::int32_t position) {
        return static_cast<std::int32_t>(table[position / shape_.page_size] * shape_.page_size +
                                         position % shape_.page_size);
      });
      if (shape_.sorted) continue;
      for (Ints* out : {&found, &expected}) std::sort(out->begin() + first, out->begin() + first + std::ssize(picks));
    }
    expect_equal(shape_.sorted ? "out_page_indices" : "out_page_indices, with each row sorted,", found, expected);
    if (shape_.sorted) expect_equal("out_raw_indices", raw_.download(), expected_raw);
    if (shape_.version == 2) verify_plan();
  }

 private:
  Tensor lengths() const { return Tensor::dense(lengths_.device(), int32, {shape_.rows}); }
  Tensor plan() const { return Tensor::dense(plan_.device(), int32, {shape_.rows + 1, 2}); }

  /// In ascending order.
  Ints best_positions(std::int64_t row) const {
    const float* scores = scores_.host().data() + row * shape_.width;
    const auto length = std::clamp<std::int64_t>(lengths_.host().begin()[row], 0, shape_.width);
    Ints positions(static_cast<std::size_t>(length));
    std::iota(positions.begin(), positions.end(), 0);
    const auto cut = positions.begin() + std::min(shape_.k, length);
    std::partial_sort(positions.begin(), cut, positions.end(), [scores](std::int32_t a, std::int32_t b) {
      return scores[a] != scores[b] ? scores[a] > scores[b] : a < b;
    });
    positions.erase(cut, positions.end());
    std::ranges::sort(positions);
    return positions;
  }

  /// The threshold is the op's to choose, and the rest follows from it.
  void verify_plan() const {
    const Ints found = plan_.download();
    Ints expected{found.front(), 0};
    for (std::int32_t row = 0; const std::int32_t length : lengths_.host()) {
      if (length > found.front()) {
        expected.insert(expected.end(), {row, length});
        ++expected[1];
      }
      ++row;
    }
    expected.resize(found.size());
    expect_equal("the plan", found, expected);
  }

  Rig* rig_;
  TopkShape shape_;
  std::int64_t pages_;
  Array<float> scores_;
  Array<std::int32_t> lengths_;
  Array<std::int32_t> page_tables_;
  Array<std::int32_t> out_;
  Array<std::int32_t> raw_;
  Array<std::int32_t> plan_;
};

}  // namespace

Spec TopkShape::spec() const { return version == 1 ? ops::topk_v1_template()(k) : ops::topk_v2_template()(); }

std::unique_ptr<Workload> TopkShape::make(Rig& rig, std::int64_t sets) const {
  return std::make_unique<Topk>(rig, *this, sets);
}

}  // namespace kjit::cli
