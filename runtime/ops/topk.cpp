#include "kjit/ops/topk.hpp"

#include <bit>

#include "ops/common.hpp"
#include "ops/topk_launch.hpp"

namespace kjit::ops {
namespace {

enum Entry : std::uint8_t { kSelect, kPlan };

constexpr std::int64_t kMaxRows = INT32_MAX - 1;

/// A query's limits that are in no kernel's key, declared so that their refusals are worded and logged like all others.
/// It is never built.
const Template& query_limits() {
  static const Template* const kTemplate = immortal({
      .name = "topk",
      .entries = {"none"},
      .params = {integer("version").one_of({1, 2}), integer("topk").range(1, kernels::kMaxTopk)},
  });
  return *kTemplate;
}

const Template& select_limits() {
  static const Template* const kTemplate = immortal(
      {.name = "topk_select", .entries = {"none"}, .params = {integer("topk").range(1, kernels::kMaxSelectTopk)}});
  return *kTemplate;
}

kernels::Matrix matrix(const Tensor& tensor) { return {static_cast<char*>(tensor.data), tensor.stride_bytes(0)}; }

kernels::PageSize page_size_of(std::int64_t size) {
  // With 2^shift at least kMaxTopkWidth times the size, rounding the multiplier up errs by less than one page's step.
  const auto divisor = static_cast<std::uint64_t>(size);
  const auto shift = static_cast<u32>(std::countr_zero(kernels::kMaxTopkWidth * std::bit_ceil(divisor)));
  return {static_cast<u32>(size), static_cast<u32>(((std::uint64_t{1} << shift) + divisor - 1) / divisor),
          shift - std::countr_zero(kernels::kMaxTopkWidth)};
}

kernels::IndexList lengths_of(Matcher& match, const Tensor& seq_lens, Extent& rows) {
  const kernels::IndexList lengths = index_list(match, "seq_lens", seq_lens, rows);
  if (rows.size > kMaxRows)
    match.fail("seq_lens has " + std::to_string(rows.size) + " rows, expected fewer than 2^31 - 1");
  return lengths;
}

Match match_plan(Matcher& match, const char* name, const Tensor& plan, const Extent& rows) {
  Extent plan_rows{rows.size + 1, "seq_lens, with one more row"};
  return match(name, plan).shape({plan_rows, 2}).dtype({int32}).dense_last();
}

/// What tells the forms of top-k apart.
struct Form {
  const char* out_name;
  u32 max_k;
  bool takes_bf16;
};

constexpr Form kPaged{"out_page_indices", kernels::kMaxTopk, false};
constexpr Form kGeneral{"out_indices", kernels::kMaxSelectTopk, true};

void check_pages(Matcher& match, const TopkSelectArgs& args, const Tensor& page_tables, Extent& rows,
                 kernels::TopkParams& params) {
  Extent tables;
  Extent pages;
  if (args.out_offsets) match.fail("out_offsets and page_tables are both given, expected at most one");
  match("page_tables", page_tables).shape({args.row_to_table ? tables : rows, pages}).dtype({int32}).dense_last();
  if (args.row_to_table) params.table_rows = index_list(match, "row_to_table", *args.row_to_table, rows);
  if (args.page_size < 1 || args.page_size > INT32_MAX)
    match.fail(text("page_size is {}, expected 1 to 2^31 - 1", args.page_size));

  const std::int64_t width = params.width;
  params.page_tables = matrix(page_tables);
  params.page = page_size_of(args.page_size);
  params.max_length = static_cast<u32>(std::min(width, std::min(pages.size, width) * args.page_size));
  params.tables = static_cast<u32>(std::min<std::int64_t>(page_tables.shape[0], UINT32_MAX));
}

/// To the kernel an offset is a page table of one entry. With no offsets it reads any word, and multiplies it by 0.
void check_offsets(Matcher& match, const TopkSelectArgs& args, Extent& rows, kernels::TopkParams& params) {
  if (args.row_to_table) match.fail("row_to_table is given without page_tables");
  if (args.out_offsets) index_list(match, "out_offsets", *args.out_offsets, rows);
  params.page_tables = matrix(args.out_offsets ? *args.out_offsets : args.seq_lens);
  params.page.size = args.out_offsets ? 1 : 0;
  params.max_length = params.width;
}

kernels::TopkParams check_call(Matcher& match, const TopkSelectArgs& args, const Form& form, Extent& rows) {
  kernels::TopkParams params{};
  Extent width;
  Extent k;
  Match scores = match("scores", args.scores).shape({rows, width});
  (form.takes_bf16 ? scores.dtype({fp32, bf16}) : scores.dtype({fp32})).dense_last();
  if (width.size > kernels::kMaxTopkWidth) match.fail(text("scores has width {}, expected at most 2^24", width.size));
  params.width = static_cast<u32>(width.size);
  params.lengths = lengths_of(match, args.seq_lens, rows);
  if (args.row_starts) params.starts = index_list(match, "row_starts", *args.row_starts, rows);
  if (args.page_tables) {
    check_pages(match, args, *args.page_tables, rows, params);
  } else {
    check_offsets(match, args, rows, params);
  }
  match(form.out_name, args.out_indices).shape({rows, k}).dtype({int32}).dense_last().writable();
  if (args.out_raw_indices) {
    match("out_raw_indices", *args.out_raw_indices).shape({rows, k}).dtype({int32}).dense_last().writable();
    params.out_raw = matrix(*args.out_raw_indices);
  }
  if (k.size < 1 || k.size > form.max_k)
    match.fail(text("{} has width {}, expected a k from 1 to {}", form.out_name, k.size, form.max_k));

  params.scores = matrix(args.scores);
  params.out = matrix(args.out_indices);
  params.k = static_cast<u32>(k.size);
  params.rows = static_cast<u32>(rows.size);
  params.has_row_lists = args.row_starts || args.row_to_table;
  params.sorted = args.sorted;
  params.trigger_at_exit = args.trigger_at_exit;
  return params;
}

kernels::TopkParams check_call(Matcher& match, const TopkArgs& args, Extent& rows) {
  const TopkSelectArgs general{.scores = args.scores,
                               .seq_lens = args.seq_lens,
                               .out_indices = args.out_page_indices,
                               .page_tables = args.page_tables,
                               .out_raw_indices = args.out_raw_indices,
                               .page_size = args.page_size,
                               .sorted = args.sorted,
                               .trigger_at_exit = args.trigger_at_exit};
  return check_call(match, general, kPaged, rows);
}

}  // namespace

const Template& topk_v1_template() {
  static const Template* const kTemplate = immortal({
      .name = "topk_v1",
      .entries = {"kjit::kernels::topk<float>"},
      .params = {integer("topk").one_of({512, 1024})},
      .summary = "Exact top-k of each row through its page table, with k fixed",
      .common = {"topk=512,1024"},
  });
  return *kTemplate;
}

const Template& topk_v2_template() {
  static const Template* const kTemplate = immortal({
      .name = "topk_v2",
      .entries = {"kjit::kernels::topk<{dtype}>", "kjit::kernels::topk_plan<kjit::kernels::kPlanBlock>"},
      .params = {dtype("dtype").one_of({fp32, bf16}).defaults_to(fp32)},
      .summary = "Exact top-k of a window of each row, for any k up to 4096, and its plan",
      .common = {"dtype=fp32,bf16"},
  });
  return *kTemplate;
}

Support can_use_topk(Runtime& runtime, std::int64_t topk, std::int64_t version, std::optional<Target> target) {
  if (version == 1) return runtime.can_use(topk_v1_template()(topk), target);
  const Spec query = query_limits()(version, topk);
  return runtime.can_use(check(query) ? topk_v2_template()() : query, target);
}

Support can_use_topk_select(Runtime& runtime, std::int64_t topk, DType dtype, std::optional<Target> target) {
  const Spec query = select_limits()(topk);
  return runtime.can_use(check(query) ? topk_v2_template()(dtype) : query, target);
}

void topk_v1(Runtime& runtime, const TopkArgs& args, Stream stream) {
  Matcher match("topk_v1");
  Extent rows;
  kernels::TopkParams params = check_call(match, args, rows);
  if (rows.size > 0)
    launch_topk(runtime.kernel(topk_v1_template()(params.k), match.device()), params, args.scores.dtype, stream);
}

void topk_v2(Runtime& runtime, const TopkArgs& args, const std::optional<Tensor>& plan, Stream stream) {
  Matcher match("topk_v2");
  Extent rows;
  kernels::TopkParams params = check_call(match, args, rows);
  if (plan) {
    match_plan(match, "plan", *plan, rows);
    params.plan = static_cast<const i32*>(plan->data);
  }
  if (rows.size > 0)
    launch_topk(runtime.kernel(topk_v2_template()(), match.device()), params, args.scores.dtype, stream);
}

void topk_select(Runtime& runtime, const TopkSelectArgs& args, Stream stream) {
  Matcher match("topk_select");
  Extent rows;
  kernels::TopkParams params = check_call(match, args, kGeneral, rows);
  if (rows.size > 0)
    launch_topk(runtime.kernel(topk_v2_template()(args.scores.dtype), match.device()), params, args.scores.dtype,
                stream);
}

void plan_topk_v2(Runtime& runtime, const TopkPlanArgs& args, Stream stream) {
  Matcher match("plan_topk_v2");
  Extent rows;
  const kernels::IndexList lengths = lengths_of(match, args.seq_lens, rows);
  match_plan(match, "plan", args.plan, rows).writable();
  const std::int64_t threshold = args.static_threshold > 0 ? args.static_threshold : kernels::kMaxSoloRow;
  const kernels::TopkPlanParams params{lengths, matrix(args.plan), static_cast<u32>(rows.size),
                                       static_cast<i32>(std::min<std::int64_t>(threshold, INT32_MAX))};
  // Even with no rows, there is the first line to write.
  runtime.kernel(topk_v2_template()(), match.device())
      .entry(kPlan)
      .launch({.grid = 1, .block = kernels::kPlanBlock, .shared_bytes = sizeof(kernels::PlanShared), .stream = stream},
              params);
}

}  // namespace kjit::ops
