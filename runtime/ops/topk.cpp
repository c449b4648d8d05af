#include "kjit/ops/topk.hpp"

#include <bit>

#include "kernels/topk/params.h"
#include "ops/common.hpp"

namespace kjit::ops {
namespace {

enum Entry : std::uint8_t { kSelect, kPlan };

constexpr std::int64_t kMaxRows = INT32_MAX - 1;

/// What a short row in a wide buffer can afford to read before it knows its length.
constexpr std::int64_t kEagerInWideBuffer = 4096;

/// In a batch of up to this many scores DRAM has time to spare, so every thread of a cluster prefetches a line.
constexpr std::int64_t kMaxPrefetchedBatch = std::int64_t{1} << 20U;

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

kernels::Matrix matrix(const Tensor& tensor) { return {static_cast<char*>(tensor.data), tensor.stride_bytes(0)}; }

kernels::PageSize page_size_of(std::int64_t size) {
  // With 2^shift at least kMaxTopkWidth times the size, rounding the multiplier up errs by less than one page's step.
  const auto divisor = static_cast<std::uint64_t>(size);
  const auto shift = static_cast<u32>(std::countr_zero(kernels::kMaxTopkWidth * std::bit_ceil(divisor)));
  return {static_cast<u32>(size), static_cast<u32>(((std::uint64_t{1} << shift) + divisor - 1) / divisor), shift};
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

kernels::TopkParams check_call(Matcher& match, const TopkArgs& args, Extent& rows) {
  kernels::TopkParams params{};
  Extent width;
  Extent pages;
  Extent k;
  match("scores", args.scores).shape({rows, width}).dtype({fp32}).dense_last();
  params.lengths = lengths_of(match, args.seq_lens, rows);
  match("page_tables", args.page_tables).shape({rows, pages}).dtype({int32}).dense_last();
  match("out_page_indices", args.out_page_indices).shape({rows, k}).dtype({int32}).dense_last().writable();
  if (args.out_raw_indices) {
    match("out_raw_indices", *args.out_raw_indices).shape({rows, k}).dtype({int32}).dense_last().writable();
    params.out_raw = matrix(*args.out_raw_indices);
  }
  if (width.size > kernels::kMaxTopkWidth)
    match.fail("scores has width " + std::to_string(width.size) + ", expected at most 2^24");
  if (k.size < 1 || k.size > kernels::kMaxTopk) {
    match.fail("out_page_indices has width " + std::to_string(k.size) + ", expected a k from 1 to " +
               std::to_string(kernels::kMaxTopk));
  }
  if (args.page_size < 1 || args.page_size > INT32_MAX) {
    match.fail("page_size is " + std::to_string(args.page_size) + ", expected 1 to 2^31 - 1");
  }

  params.scores = matrix(args.scores);
  params.page_tables = matrix(args.page_tables);
  params.out = matrix(args.out_page_indices);
  params.page = page_size_of(args.page_size);
  params.max_length = static_cast<u32>(std::min(width.size, std::min(pages.size, width.size) * args.page_size));
  params.eager_length = params.max_length <= kernels::kMaxDirectRow ? params.max_length : kEagerInWideBuffer;
  params.pages = static_cast<u32>(ceil_div(params.max_length, args.page_size));
  params.k = static_cast<u32>(k.size);
  params.rows = static_cast<u32>(rows.size);
  params.sorted = args.sorted;
  params.trigger_at_exit = args.trigger_at_exit;
  return params;
}

/// The candidates' scores and then their positions follow the selection's own memory.
constexpr std::size_t shared_bytes(u32 candidates) {
  return sizeof(kernels::SelectShared) + 2 * sizeof(u32) * candidates;
}

static_assert(shared_bytes(kernels::kMaxCandidates) <= 99 * 1024UL);

/// The kernel takes 64 registers, so a multiprocessor holds this many of its threads.
constexpr std::int64_t kResidentThreads = 1024;

/// What a block's threads hold in registers, each.
constexpr std::int64_t kScoresPerThread = 16;

constexpr std::int64_t kSmallBlock = 256;
constexpr std::int64_t kMediumBlock = 512;

struct Geometry {
  std::int64_t block = 0;
  std::int64_t cluster = 1;
};

bool runs_at_once(const Kernel& kernel, Stream stream, Geometry geometry, std::int64_t rows,
                  std::int64_t multiprocessors) {
  const Launch shape{.block = geometry.block,
                     .cluster = geometry.cluster,
                     .shared_bytes = shared_bytes(kernels::kMaxCandidates),
                     .stream = stream};
  return rows * geometry.cluster <= multiprocessors && rows <= kernel.max_clusters(shape);
}

/// The most blocks that can share each row while all rows run at once. Their exchanges cost about a microsecond, and
/// more in larger blocks. So a row that one block could hold in registers gains only from small ones, on an idle GPU.
std::optional<Geometry> cluster_geometry(const Kernel& kernel, Stream stream, const kernels::TopkParams& params) {
  constexpr std::int64_t kMinClusterRow = 12288;
  const std::int64_t multiprocessors = kernel.gpu().multiprocessors;
  if (params.max_length <= kMinClusterRow) return {};
  if (params.max_length <= kernels::kMaxTopkBlock * kScoresPerThread) {
    const Geometry small{kSmallBlock, kernels::kMaxTopkBlock / kSmallBlock};
    return runs_at_once(kernel, stream, small, params.rows, multiprocessors / 2) ? std::optional(small) : std::nullopt;
  }
  const auto useful =
      std::bit_ceil(static_cast<std::uint64_t>(ceil_div(params.max_length, kMediumBlock * kScoresPerThread)));
  for (auto blocks = static_cast<std::int64_t>(std::min<std::uint64_t>(useful, kernels::kMaxTopkCluster)); blocks > 1;
       blocks /= 2) {
    if (runs_at_once(kernel, stream, {kMediumBlock, blocks}, params.rows, multiprocessors))
      return {{kMediumBlock, blocks}};
  }
  return {};
}

/// Every warp pays for each phase, so a block is no larger than its row can fill. With more rows than multiprocessors,
/// two or more blocks on each overlap their phases, which matters until rows are so long that streaming is all there
/// is.
std::int64_t solo_block(const kernels::TopkParams& params, std::int64_t multiprocessors) {
  constexpr std::int64_t kStreamingRow = 131072;
  const bool one_wave = params.rows <= multiprocessors;
  if (params.max_length <= kSmallBlock * kScoresPerThread && (!one_wave || params.k <= 4 * kSmallBlock))
    return kSmallBlock;
  if (params.max_length <= (one_wave ? kMediumBlock * kScoresPerThread : kStreamingRow)) return kMediumBlock;
  return kernels::kMaxTopkBlock;
}

/// The larger buffer is for a block that has its multiprocessor to itself, on the GPUs that have clusters.
u32 candidates_for(const Kernel& kernel, std::int64_t block, u32 max_length) {
  if (max_length <= kernels::kMaxDirectRow) return 0;
  const Launch roomy{.block = block, .shared_bytes = shared_bytes(kernels::kMaxCandidatesRoomy)};
  const bool fits =
      block == kResidentThreads && roomy.shared_bytes <= static_cast<std::size_t>(kernel.gpu().max_shared_bytes);
  return fits && kernel.max_clusters(roomy) > 0 ? kernels::kMaxCandidatesRoomy : kernels::kMaxCandidates;
}

/// The geometry follows from the shapes alone, since lengths change under graph replay.
void launch(const Kernel& kernel, kernels::TopkParams& params, Stream stream) {
  const std::int64_t multiprocessors = kernel.gpu().multiprocessors;
  const auto [block, blocks] =
      cluster_geometry(kernel, stream, params).value_or(Geometry{solo_block(params, multiprocessors)});
  params.candidates = candidates_for(kernel, block, params.max_length);
  const bool is_small = blocks > 1 && std::int64_t{params.rows} * params.max_length <= kMaxPrefetchedBatch;
  params.prefetch_length = is_small ? params.max_length : params.eager_length;
  params.resident_rows = static_cast<u32>(multiprocessors * kResidentThreads / block);
  kernel.launch({.grid = params.rows * blocks,
                 .block = block,
                 .cluster = blocks,
                 .shared_bytes = shared_bytes(params.candidates),
                 .stream = stream},
                params);
}

struct TopkV2Args : TopkArgs {
  std::optional<Tensor> plan{};
};

void run_v2(Runtime& runtime, const TopkV2Args& args, Stream stream) { topk_v2(runtime, args, args.plan, stream); }

struct Key {
  std::int64_t topk = 0;
  std::int64_t version = 2;
};

Support ask(Runtime& runtime, const Key& key, std::optional<Target> target) {
  return can_use_topk(runtime, key.topk, key.version, target);
}

/// Those of both versions, around a version's own.
std::vector<Field> topk_fields(std::initializer_list<Field> own) {
  using A = TopkArgs;
  std::vector<Field> fields{
      in<&A::scores>("scores", "fp32 `[rows, width]`."),
      in<&A::seq_lens>("seq_lens"),
      in<&A::page_tables>("page_tables",
                          "Position p becomes `page_tables[row, p / page_size] * page_size + p % page_size`."),
      out<&A::out_page_indices>("out_page_indices", "int32 `[rows, k]`. Places past the row's length get -1."),
      in<&A::page_size>("page_size").required(),
      out<&A::out_raw_indices>("out_raw_indices", "int32 `[rows, k]`, for the same picks as positions."),
      in<&A::sorted>("sorted", "Ascending positions, rather than any order.")};
  fields.insert(fields.end(), own);
  fields.push_back(
      in<&A::trigger_at_exit>("trigger_at_exit", "With PDL, the next kernel starts only as this one ends."));
  return fields;
}

void plan_v1(const Model& model, Needs& needs) {
  if (model.topk && check(topk_v1_template()(model.topk->value)))
    needs.add(text("topk={}", model.topk->value), {model.topk->from});
}

void plan_v2(const Model& model, Needs& needs) {
  if (model.topk) needs.add("", {model.topk->from});
}

}  // namespace

const Template& topk_v1_template() {
  static const Template* const kTemplate = immortal({
      .name = "topk_v1",
      .entries = {"kjit::kernels::topk<{topk}>"},
      .params = {integer("topk").one_of({512, 1024})},
      .summary = "Exact top-k of each row through its page table, with k fixed",
      .common = {"topk=512,1024"},
  });
  return *kTemplate;
}

const Template& topk_v2_template() {
  static const Template* const kTemplate = immortal({
      .name = "topk_v2",
      .entries = {"kjit::kernels::topk<0>", "kjit::kernels::topk_plan<kjit::kernels::kPlanBlock>"},
      .summary = "Exact top-k of each row through its page table, for any k up to 2048, and its plan",
      .common = {""},
  });
  return *kTemplate;
}

Support can_use_topk(Runtime& runtime, std::int64_t topk, std::int64_t version, std::optional<Target> target) {
  if (version == 1) return runtime.can_use(topk_v1_template()(topk), target);
  const Spec query = query_limits()(version, topk);
  return runtime.can_use(check(query) ? topk_v2_template()() : query, target);
}

void topk_v1(Runtime& runtime, const TopkArgs& args, Stream stream) {
  Matcher match("topk_v1");
  Extent rows;
  kernels::TopkParams params = check_call(match, args, rows);
  if (rows.size > 0) launch(runtime.kernel(topk_v1_template()(params.k), match.device()), params, stream);
}

void topk_v2(Runtime& runtime, const TopkArgs& args, const std::optional<Tensor>& plan, Stream stream) {
  Matcher match("topk_v2");
  Extent rows;
  kernels::TopkParams params = check_call(match, args, rows);
  if (plan) {
    match_plan(match, "plan", *plan, rows);
    params.plan = static_cast<const i32*>(plan->data);
  }
  if (rows.size > 0) launch(runtime.kernel(topk_v2_template()(), match.device()), params, stream);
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

Op topk_v1_op() {
  const Function select = call<TopkArgs, topk_v1>(
      "topk_v1", "Selects exactly the k greatest of each row's first `seq_lens[row]` scores, for a k of 512 or 1024.",
      topk_fields({}));
  return {topk_v1_template, {select}, plan_v1};
}

Op topk_v2_op() {
  using P = TopkPlanArgs;
  const Function select = call<TopkV2Args, run_v2>(
      "topk_v2", "As `topk_v1`, for any k up to 2048.",
      topk_fields({in<&TopkV2Args::plan>("plan", "From `plan_topk_v2`. It steers speed alone, so it may be stale.")
                       .required()}));
  const Function make_plan = call<P, plan_topk_v2>(
      "plan_topk_v2", "Lists the rows that are longer than a threshold, for `topk_v2`.",
      {in<&P::seq_lens>("seq_lens"),
       out<&P::plan>("plan", "int32 `[rows + 1, 2]`.").or_new("(seq_lens.numel() + 1, 2)", "int32"),
       in<&P::static_threshold>("static_threshold", "If it is not positive, kjit chooses.")});
  const Function can_use = query<Key, ask>("can_use_topk", "Whether this k suits `topk_v1` (version 1) or `topk_v2`.",
                                           {in<&Key::topk>("topk").required(), in<&Key::version>("version")});
  return {topk_v2_template, {select, make_plan, can_use}, plan_v2};
}

}  // namespace kjit::ops
