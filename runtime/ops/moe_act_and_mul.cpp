#include "kjit/ops/moe_act_and_mul.hpp"

#include "ops/gating.hpp"
#include "ops/row_filter.hpp"

namespace kjit::ops {
namespace {

/// Pieces for each multiprocessor. Up to the first, reading the dead rows takes less time than a second round trip.
/// Beyond the second, blocks can't be started as fast as they end.
constexpr std::int64_t kMaxEagerPieces = 256;
constexpr std::int64_t kMaxSmallPieces = 4096;

/// Two for each gate, and then the unaligned one.
std::vector<std::string> entries() {
  std::vector<std::string> names;
  for (const char* gate : kGates) {
    for (const char* size : {"small", "large"})
      names.push_back(text("kjit::kernels::moe_act_and_mul_{}<{{dtype}}, kjit::kernels::Gate::{}>", size, gate));
  }
  names.emplace_back("kjit::kernels::moe_act_and_mul_unaligned<{dtype}>");
  return names;
}

void plan(const Model& model, Needs& needs) {
  if (model.experts)
    needs.add(text("dtype={}", name_of(model.dtype.value)), {model.experts->count.from, model.dtype.from});
}

}  // namespace

const Template& moe_act_and_mul_template() {
  static const Template* const kTemplate = immortal({
      .name = "moe_act_and_mul",
      .entries = entries(),
      .params = {half_dtype()},
      .summary = "act_and_mul on the rows that belong to an expert",
      .common = {"dtype=bf16"},
  });
  return *kTemplate;
}

Support can_use_moe_act_and_mul(Runtime& runtime, const ActAndMulKey& key, std::optional<Target> target) {
  return runtime.can_use(moe_act_and_mul_template()(key.dtype), target);
}

void moe_act_and_mul(Runtime& runtime, const MoeActAndMulArgs& args, Stream stream) {
  Matcher match("moe_act_and_mul");
  Gating gating = gating_of(match, {args.x, args.out, args.activation, args.arithmetic});
  const kernels::RowFilter filter = row_filter(match, args, args.x.shape[0]);
  kernels::ActAndMulParams& rows = gating.params;
  if (rows.pieces == 0) return;

  const Kernel kernel = runtime.kernel(moe_act_and_mul_template()(args.x.dtype), match.device());
  const std::int64_t share = ceil_div(rows.pieces, kernel.gpu().multiprocessors);
  const bool is_large = gating.is_aligned && share > kMaxSmallPieces && rows.row_pieces % 2 == 0;
  if (is_large) {
    rows.pieces /= 2;
    rows.row_pieces /= 2;
    rows.per_row = kernels::Divisor::of(rows.row_pieces);
  }
  kernel.entry(gating.is_aligned ? 2 * static_cast<std::size_t>(rows.gate) + (is_large ? 1 : 0) : 2 * kGates.size())
      .launch(gating.launch(stream), kernels::MoeActAndMulParams{rows, filter, share <= kMaxEagerPieces});
}

Op moe_act_and_mul_op() {
  using A = MoeActAndMulArgs;
  const Function apply = call<A, moe_act_and_mul>(
      "moe_act_and_mul", "`act_and_mul` on the rows that belong to an expert. The others of `out` stay as they are.",
      {in<&A::x>("x", "fp16 or bf16 `[rows, 2 * width]`."), out<&A::out>("out", "`[rows, width]`."),
       in<&A::expert_ids>("expert_ids", "int32 or int64. A row whose id is negative is skipped."),
       in<&A::activation>("activation"), in<&A::arithmetic>("arithmetic", kArithmeticDoc),
       in<&A::rows_per_id>("rows_per_id", "0 stands for 1."),
       in<&A::sorted>("sorted", "From `moe_align`, for rows in its order. Its padding is skipped."),
       in<&A::total>("total", "From `moe_align`."),
       in<&A::assignments>("assignments", "The size of the ids it sorted.")});
  const Function can_use = query<ActAndMulKey, can_use_moe_act_and_mul>(
      "can_use_moe_act_and_mul", "Whether `moe_act_and_mul` takes this dtype.", {in<&ActAndMulKey::dtype>("dtype")});
  return {moe_act_and_mul_template, {apply, can_use}, plan};
}

}  // namespace kjit::ops
