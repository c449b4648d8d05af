#include "workloads/ops/topk.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <numeric>
#include <utility>

#include "workloads/parallel.hpp"

namespace kjit::workloads {
namespace {

using Output = TopkForm::Output;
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
  if (version == 2) {
    const Lengths lengths{5000, 100, 70000, 9001};
    const Lengths starts{0, 5001, 6, 70003};
    const TopkForm packed{.starts = starts, .row_to_table = {0, 0, 4, 1}};
    const TopkForm narrow{.dtype = bf16, .output = Output::kOffset, .starts = starts};
    suite.checks.push_back(of("windows that share page tables", {.lengths = lengths, .width = 80000, .form = packed}));
    suite.checks.push_back(of("windows of bf16 with offsets", {.lengths = lengths, .width = 80000, .form = narrow}));
  }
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
  const std::int64_t gap = case_.gap.value_or(-width & (16 / size_of(case_.dtype()) - 1));
  const auto matrix = [&](const char* name, DType dtype, std::int64_t count, std::int64_t more_rows = 0) {
    return arena.tensor(name, dtype, {rows + more_rows, count}, {count + gap, 1}, size_of(dtype) * case_.offset);
  };
  const auto list = [&](const char* name, const Lengths& values) {
    return arena.integers(name, case_.length_dtype, values, case_.length_stride);
  };
  const TopkForm form = case_.form.value_or(TopkForm{});
  args = {.scores = matrix("scores", form.dtype, width),
          .seq_lens = list("seq_lens", case_.lengths),
          .page_tables = matrix("page_tables", int32, pages, form.row_to_table.empty() ? 0 : 1),
          .out_page_indices = matrix("out_page_indices", int32, case_.k),
          .page_size = case_.page_size,
          .sorted = case_.sorted};
  if (case_.raw) args.out_raw_indices = matrix("out_raw_indices", int32, case_.k);
  if (case_.planned) plan = arena.tensor("plan", int32, {rows + 1, 2});
  if (!form.starts.empty()) select_.row_starts = list("row_starts", form.starts);
  if (!form.row_to_table.empty()) select_.row_to_table = list("row_to_table", form.row_to_table);
  if (form.output == Output::kPaged) select_.page_tables = args.page_tables;
  if (form.output == Output::kOffset) select_.out_offsets = list("out_offsets", Random(42).distinct(rows, 100000));
  refill(case_.lengths);
}

void TopkCall::refill(std::uint64_t seed) {
  Lengths lengths = case_.lengths;
  std::ranges::rotate(lengths, lengths.begin() + static_cast<std::int64_t>(seed % lengths.size()));
  refill(lengths);
}

std::int64_t TopkCall::usable_start(std::int64_t row) {
  if (!select_.row_starts) return 0;
  return std::clamp<std::int64_t>(arena.integer(*select_.row_starts, {row}), 0, args.scores.shape[1]);
}

std::int64_t TopkCall::usable_length(std::int64_t row) {
  std::int64_t most = args.scores.shape[1] - usable_start(row);
  if (select_.page_tables) most = std::min(most, args.page_tables.shape[1] * args.page_size);
  return std::clamp<std::int64_t>(arena.integer(args.seq_lens, {row}), 0, most);
}

/// A bf16 score is the high half of an fp32 one.
void TopkCall::fill_scores(std::int64_t row, std::uint64_t seed) {
  const std::int64_t start = usable_start(row);
  char* scores = arena.host(args.scores, {row});
  const auto set = [&](std::int64_t position, float score) {
    const std::int64_t column = start + position;
    if (column < 0 || column >= args.scores.shape[1]) return;
    if (case_.dtype() == fp32) {
      reinterpret_cast<float*>(scores)[column] = score;
    } else {
      reinterpret_cast<std::uint16_t*>(scores)[column] =
          static_cast<std::uint16_t>(std::bit_cast<std::uint32_t>(score) >> 16U);
    }
  };
  Draw draw{row, usable_length(row), case_.k, std::mt19937_64(seed + static_cast<std::uint64_t>(row))};
  for (; draw.position < draw.length; ++draw.position) set(draw.position, case_.scores(draw));
  // What lies around the window would win if it were looked at. Further off are random bits.
  for (std::int64_t distance = 0; distance < 200; ++distance) {
    for (const std::int64_t position : {-1 - distance, draw.length + distance})
      set(position, std::numeric_limits<float>::infinity());
  }
}

std::vector<float> TopkCall::window_of(std::int64_t row) {
  const char* scores = arena.host(args.scores, {row});
  std::vector<float> window(static_cast<std::size_t>(usable_length(row)));
  std::ranges::generate(window, [&, column = usable_start(row)]() mutable {
    if (case_.dtype() == fp32) return reinterpret_cast<const float*>(scores)[column++];
    return std::bit_cast<float>(std::uint32_t{reinterpret_cast<const std::uint16_t*>(scores)[column++]} << 16U);
  });
  return window;
}

void TopkCall::refill(const Lengths& lengths) {
  static Random seeds(40);
  const std::uint64_t seed = seeds.bits();
  const std::int64_t rows = args.scores.shape[0];
  arena.set_integers(args.seq_lens, lengths);
  in_parallel(rows, rows * args.scores.shape[1], [&](std::int64_t row) { fill_scores(row, seed); });
  const auto page_limit = static_cast<std::uint64_t>((std::int64_t{1} << 31) / args.page_size);
  for (std::int64_t table = 0; table < args.page_tables.shape[0]; ++table) {
    std::generate_n(arena.host<std::uint32_t>(args.page_tables, {table}), args.page_tables.shape[1],
                    [&] { return static_cast<std::uint32_t>(seeds.bits() % page_limit); });
  }
}

std::int32_t TopkCall::output_for(std::int64_t row, std::int32_t position) {
  if (select_.out_offsets) return static_cast<std::int32_t>(position + arena.integer(*select_.out_offsets, {row}));
  if (!select_.page_tables) return position;
  const std::int64_t table = select_.row_to_table ? arena.integer(*select_.row_to_table, {row}) : row;
  const std::int64_t page = arena.integer(args.page_tables, {table, position / args.page_size});
  return static_cast<std::int32_t>(page * args.page_size + position % args.page_size);
}

void TopkCall::call(Runtime& runtime) const {
  if (case_.planned) ops::plan_topk_v2(runtime, {args.seq_lens, plan.value(), kPlanThreshold}, rig().stream);
  if (case_.form) {
    ops::TopkSelectArgs all = select_;
    all.scores = args.scores;
    all.seq_lens = args.seq_lens;
    all.out_indices = args.out_page_indices;
    all.out_raw_indices = args.out_raw_indices;
    all.page_size = args.page_size;
    all.sorted = args.sorted;
    ops::topk_select(runtime, all, rig().stream);
  } else if (case_.version == 1) {
    ops::topk_v1(runtime, args, rig().stream);
  } else {
    ops::topk_v2(runtime, args, plan, rig().stream);
  }
}

/// Writes the row's outputs in the host copy. Where the order is free, and the set is right, it takes the device's.
std::string TopkCall::expect_row(std::int64_t row, const std::int32_t* found, const std::int32_t* found_raw) {
  const std::int64_t length = usable_length(row);
  const bool any_order = length > case_.k && !args.sorted;
  Picks positions = best_positions(window_of(row).data(), length, case_.k);
  std::string problem;
  if (length > case_.k && found_raw != nullptr) {
    problem = set_errors(positions, {found_raw, found_raw + case_.k});
    if (any_order && problem.empty()) positions.assign(found_raw, found_raw + case_.k);
  }

  Picks paged = positions;
  for (std::int32_t& pick : paged) pick = output_for(row, pick);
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
