#include "workloads/ops/topk.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>
#include <utility>

#include "workloads/parallel.hpp"

namespace kjit::workloads {
namespace {

using Picks = std::vector<std::int32_t>;

constexpr std::int64_t kPlanThreshold = 3500;

/// The first k positions of a stable sort by descending score with NaN last, in ascending order.
Picks best_positions(const float* scores, std::int64_t length, std::int64_t k) {
  Picks positions(static_cast<std::size_t>(length));
  std::iota(positions.begin(), positions.end(), 0);
  if (length <= k) return positions;
  std::ranges::nth_element(positions, positions.begin() + k, [scores](std::int32_t left, std::int32_t right) {
    if (std::isnan(scores[left]) != std::isnan(scores[right])) return std::isnan(scores[right]);
    return scores[left] > scores[right] || (!(scores[left] < scores[right]) && left < right);
  });
  positions.resize(static_cast<std::size_t>(k));
  std::ranges::sort(positions);
  return positions;
}

/// Empty if the two hold the same numbers in some order.
std::string set_errors(Picks expected, Picks found) {
  std::ranges::sort(expected);
  std::ranges::sort(found);
  if (expected == found) return "";
  Picks missing;
  Picks extra;
  std::ranges::set_difference(expected, found, std::back_inserter(missing));
  std::ranges::set_difference(found, expected, std::back_inserter(extra));
  return std::to_string(missing.size()) + " wrong picks, such as " + std::to_string(extra.front()) + ", expected " +
         std::to_string(missing.front());
}

/// The long rows outnumber the multiprocessors, so each has one block. The few are shared among clusters.
Suite suite_for(int version, std::int64_t k) {
  const auto of = [&](std::string name, TopkCase description) {
    description.version = version;
    description.k = k;
    return case_of<TopkCall>(std::move(name), description);
  };
  Lengths ragged = Random(41).distinct(160, 40000);
  ragged.insert(ragged.end(), {-1, k / 2});
  const bool planned = version == 2;
  Suite suite{{of("short rows", {.lengths = {4096, 3000, 100, 4001}, .planned = planned}),
               of("long rows", {.lengths = ragged, .raw = false, .planned = planned}),
               of("few long rows", {.lengths = {262144, 200001}, .planned = planned}),
               of("equal scores go to the lower position",
                  {.lengths = Lengths(4, 65536), .scores = scores_named("few values")}),
               of("sorted, with odd pages and lengths out of range",
                  {.lengths = {-1, 9002, 9001, 7}, .width = 9001, .page_size = 3, .sorted = true})},
              Limit::kRead};
  for (const std::size_t rows : {1U, 128U}) {
    for (const std::int64_t width : {4096, 32768, 262144}) {
      suite.timed.push_back(
          of("k=" + std::to_string(k) + " rows=" + std::to_string(rows) + " length=" + std::to_string(width),
             {.lengths = Lengths(rows, width), .raw = false}));
    }
  }
  return suite;
}

}  // namespace

TopkCall::TopkCall(TopkCase description) : Workload(Arena::Memory::kDevice), case_(std::move(description)) {
  const std::int64_t rows = std::ssize(case_.lengths);
  const std::int64_t width = case_.width > 0 ? case_.width : std::max<std::int64_t>(std::ranges::max(case_.lengths), 1);
  const std::int64_t pages = case_.pages > 0 ? case_.pages : (width + case_.page_size - 1) / case_.page_size;
  const std::int64_t gap = case_.gap.value_or((4 - width % 4) % 4);
  const auto matrix = [&](const char* name, DType dtype, std::int64_t count) {
    return arena.tensor(name, dtype, {rows, count}, {count + gap, 1}, 4 * case_.offset);
  };
  args = {.scores = matrix("scores", fp32, width),
          .seq_lens = arena.integers("seq_lens", case_.length_dtype, case_.lengths, case_.length_stride),
          .page_tables = matrix("page_tables", int32, pages),
          .out_page_indices = matrix("out_page_indices", int32, case_.k),
          .page_size = case_.page_size,
          .sorted = case_.sorted};
  if (case_.raw) args.out_raw_indices = matrix("out_raw_indices", int32, case_.k);
  if (case_.planned) plan = arena.tensor("plan", int32, {rows + 1, 2});
  refill(case_.lengths);
}

void TopkCall::refill(std::uint64_t seed) {
  Lengths lengths = case_.lengths;
  std::ranges::rotate(lengths, lengths.begin() + static_cast<std::int64_t>(seed % lengths.size()));
  refill(lengths);
}

std::int64_t TopkCall::usable_length(std::int64_t row) {
  const std::int64_t reach = std::min(args.scores.shape[1], args.page_tables.shape[1] * args.page_size);
  return std::clamp<std::int64_t>(arena.integer(args.seq_lens, {row}), 0, reach);
}

void TopkCall::refill(const Lengths& lengths) {
  static Random seeds(40);
  const std::uint64_t seed = seeds.bits();
  const std::int64_t rows = args.scores.shape[0];
  const std::int64_t width = args.scores.shape[1];
  const std::int64_t page_limit = (std::int64_t{1} << 31) / args.page_size;
  arena.set_integers(args.seq_lens, lengths);
  in_parallel(rows, rows * width, [&](std::int64_t row) {
    Draw draw{row, usable_length(row), case_.k, std::mt19937_64(seed + static_cast<std::uint64_t>(row))};
    auto* scores = arena.host<float>(args.scores, {row});
    for (; draw.position < draw.length; ++draw.position) scores[draw.position] = case_.scores(draw);
    // What follows would win if it were looked at. Further on are random bits.
    std::fill(scores + draw.length, scores + std::min(draw.length + 200, width),
              std::numeric_limits<float>::infinity());
    std::generate_n(arena.host<std::uint32_t>(args.page_tables, {row}),
                    (draw.length + args.page_size - 1) / args.page_size, [&] { return draw.below(page_limit); });
  });
}

void TopkCall::call(Runtime& runtime) const {
  if (case_.planned) ops::plan_topk_v2(runtime, {args.seq_lens, plan.value(), kPlanThreshold}, rig().stream);
  if (case_.version == 1) {
    ops::topk_v1(runtime, args, rig().stream);
  } else {
    ops::topk_v2(runtime, args, plan, rig().stream);
  }
}

/// Writes the row's outputs in the host copy. Where the order is free, and the set is right, it takes the device's.
std::string TopkCall::expect_row(std::int64_t row, const std::int32_t* found, const std::int32_t* found_raw) {
  const std::int64_t length = usable_length(row);
  const bool any_order = length > case_.k && !args.sorted;
  Picks positions = best_positions(arena.host<float>(args.scores, {row}), length, case_.k);
  std::string problem;
  if (length > case_.k && found_raw != nullptr) {
    problem = set_errors(positions, {found_raw, found_raw + case_.k});
    if (any_order && problem.empty()) positions.assign(found_raw, found_raw + case_.k);
  }

  const auto* table = arena.host<std::int32_t>(args.page_tables, {row});
  Picks paged = positions;
  for (std::int32_t& pick : paged) {
    pick = static_cast<std::int32_t>(table[pick / args.page_size] * args.page_size + pick % args.page_size);
  }
  if (any_order && found_raw == nullptr) {
    problem = set_errors(paged, {found, found + case_.k});
    paged.assign(found, found + case_.k);
  }

  const auto write = [&](Picks& picks, const Tensor& output) {
    picks.resize(static_cast<std::size_t>(case_.k), -1);
    std::ranges::copy(picks, arena.host<std::int32_t>(output, {row}));
  };
  write(paged, args.out_page_indices);
  if (args.out_raw_indices) write(positions, *args.out_raw_indices);
  return problem.empty() ? "" : "row " + std::to_string(row) + " of length " + std::to_string(length) + ": " + problem;
}

std::string TopkCall::expect() {
  if (case_.planned) expect_plan(arena, args.seq_lens, plan.value(), kPlanThreshold);
  const std::int64_t rows = args.scores.shape[0];
  const Picks found = download<std::int32_t>(args.out_page_indices);
  const Picks found_raw = args.out_raw_indices ? download<std::int32_t>(*args.out_raw_indices) : Picks{};
  std::vector<std::string> problems(static_cast<std::size_t>(rows));
  in_parallel(rows, rows * args.scores.shape[1], [&](std::int64_t row) {
    const std::int64_t start = row * args.out_page_indices.strides[0];
    problems[static_cast<std::size_t>(row)] =
        expect_row(row, found.data() + start, found_raw.empty() ? nullptr : found_raw.data() + start);
  });
  std::erase(problems, "");
  return problems.empty() ? "" : std::to_string(problems.size()) + " wrong rows; " + problems.front();
}

void expect_plan(Arena& arena, const Tensor& lengths, const Tensor& plan, std::int64_t threshold) {
  const auto write = [&](std::int64_t line, std::int64_t first, std::int64_t second) {
    *arena.host<std::int32_t>(plan, {line, 0}) = static_cast<std::int32_t>(first);
    *arena.host<std::int32_t>(plan, {line, 1}) = static_cast<std::int32_t>(second);
  };
  std::int64_t count = 0;
  for (std::int64_t row = 0; row < lengths.shape[0]; ++row) {
    write(row + 1, 0, 0);
    const std::int64_t length = arena.integer(lengths, {row});
    if (length > threshold) write(++count, row, std::min<std::int64_t>(length, INT32_MAX));
  }
  write(0, threshold, count);
}

Suite topk_v1_suite() { return suite_for(1, 512); }
Suite topk_v2_suite() { return suite_for(2, 2048); }

}  // namespace kjit::workloads
