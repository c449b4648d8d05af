#include "kjit/ops/act_and_mul.hpp"

#include "ops/gating.hpp"

namespace kjit::ops {
namespace {

/// The most that a multiprocessor holds at once.
constexpr u32 kWaveBlocks = 2048 / kernels::kActivationBlock;

/// One for each gate, and then the unaligned one.
std::vector<std::string> entries() {
  std::vector<std::string> names;
  names.reserve(kGates.size() + 1);
  for (const char* gate : kGates)
    names.push_back(text("kjit::kernels::act_and_mul<{{dtype}}, kjit::kernels::Gate::{}>", gate));
  names.emplace_back("kjit::kernels::act_and_mul_unaligned<{dtype}>");
  return names;
}

}  // namespace

const Template& act_and_mul_template() {
  static const Template* const kTemplate = immortal({
      .name = "act_and_mul",
      .entries = entries(),
      .params = {half_dtype()},
      .summary = "SiLU, GELU or tanh GELU of a row's first half, times its second",
      .common = {"dtype=bf16,fp16"},
  });
  return *kTemplate;
}

Support can_use_act_and_mul(Runtime& runtime, const ActAndMulKey& key, std::optional<Target> target) {
  return runtime.can_use(act_and_mul_template()(key.dtype), target);
}

void act_and_mul(Runtime& runtime, const ActAndMulArgs& args, Stream stream) {
  Matcher match("act_and_mul");
  Gating gating = gating_of(match, args);
  if (gating.params.pieces == 0) return;

  const Kernel kernel = runtime.kernel(act_and_mul_template()(args.x.dtype), match.device());
  gating.params.first_wave = kWaveBlocks * static_cast<u32>(kernel.gpu().multiprocessors);
  kernel.entry(gating.is_aligned ? static_cast<std::size_t>(gating.params.gate) : kGates.size())
      .launch(gating.launch(stream), gating.params);
}

Op act_and_mul_op() {
  using A = ActAndMulArgs;
  const Function apply = call<A, act_and_mul>(
      "act_and_mul", "Sets `out = activation(gate) * up`, where gate and up are the two halves of a row of x.",
      {in<&A::x>("x", "fp16 or bf16 `[tokens, 2 * width]`."),
       out<&A::out>("out", "`[tokens, width]`. It may be either half of x.")
           .or_new("(*x.shape[:-1], x.shape[-1] // 2)"),
       in<&A::activation>("activation"), in<&A::arithmetic>("arithmetic", kArithmeticDoc)});
  const Function can_use = query<ActAndMulKey, can_use_act_and_mul>(
      "can_use_act_and_mul", "Whether `act_and_mul` takes this dtype.", {in<&ActAndMulKey::dtype>("dtype")});
  return {act_and_mul_template, {apply, can_use}, plan_dtype};
}

}  // namespace kjit::ops
