// Top-k's declarations for the bindings and the planner.

#include "kjit/ops/topk.hpp"
#include "ops/common.hpp"

namespace kjit::ops {
namespace {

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

struct SelectKey {
  std::int64_t topk = 0;
  DType dtype = fp32;
};

Support ask_select(Runtime& runtime, const SelectKey& key, std::optional<Target> target) {
  return can_use_topk_select(runtime, key.topk, key.dtype, target);
}

constexpr const char* kRawDoc = "int32 `[rows, k]`, for the same picks as positions.";
constexpr const char* kSortedDoc = "Ascending positions, rather than any order.";
constexpr const char* kTriggerDoc = "With PDL, the next kernel starts only as this one ends.";

Function general_call() {
  using A = TopkSelectArgs;
  return call<A, topk_select>(
      "topk_select", "Selects exactly the k greatest in a window of each row, for any k up to 4096.",
      {in<&A::scores>("scores", "fp32 or bf16 `[rows, width]`. It is only read."),
       in<&A::seq_lens>("seq_lens", "Each window's length."),
       out<&A::out_indices>("out_indices", "int32 `[rows, k]`. Places past the window's length get -1."),
       in<&A::row_starts>("row_starts", "Each window's first column, from which its positions count."),
       in<&A::out_offsets>("out_offsets", "Position p becomes `p + out_offsets[row]`."),
       in<&A::page_tables>("page_tables", "Position p becomes `table[p / page_size] * page_size + p % page_size`."),
       in<&A::row_to_table>("row_to_table", "Each row's table, if not that of its own number."),
       out<&A::out_raw_indices>("out_raw_indices", kRawDoc), in<&A::page_size>("page_size"),
       in<&A::sorted>("sorted", kSortedDoc), in<&A::trigger_at_exit>("trigger_at_exit", kTriggerDoc)});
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
      out<&A::out_raw_indices>("out_raw_indices", kRawDoc),
      in<&A::sorted>("sorted", kSortedDoc)};
  fields.insert(fields.end(), own);
  fields.push_back(in<&A::trigger_at_exit>("trigger_at_exit", kTriggerDoc));
  return fields;
}

void plan_v1(const Model& model, Needs& needs) {
  if (model.topk && check(topk_v1_template()(model.topk->value)))
    needs.add(text("topk={}", model.topk->value), {model.topk->from});
}

void plan_v2(const Model& model, Needs& needs) {
  if (!model.topk) return;
  needs.add("dtype=fp32", {model.topk->from});
  if (model.shares_index.value) needs.add("dtype=bf16", {model.topk->from, model.shares_index.from});
}

}  // namespace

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
  const Function can_use_general =
      query<SelectKey, ask_select>("can_use_topk_select", "Whether `topk_select` takes this k and dtype.",
                                   {in<&SelectKey::topk>("topk").required(), in<&SelectKey::dtype>("dtype")});
  return {topk_v2_template, {select, make_plan, general_call(), can_use, can_use_general}, plan_v2};
}

}  // namespace kjit::ops
