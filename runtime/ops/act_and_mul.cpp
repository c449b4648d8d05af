#include "kjit/ops/act_and_mul.hpp"

#include "kernels/act_and_mul_params.h"
#include "ops/common.hpp"

namespace kjit::ops {

template <>
constexpr std::array<std::string_view, 3> kWords<Activation>{"silu", "gelu", "gelu_tanh"};

namespace {

/// In the order of kernels::Gate.
constexpr std::array kGates{"kSilu", "kGelu", "kGeluTanh", "kSglangGeluTanh"};

/// Pieces are numbered in 32 bits.
constexpr std::int64_t kMaxPieces = INT32_MAX;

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

kernels::Gate gate_of(const ActAndMulArgs& args) {
  const bool approximates = args.activation == Activation::kGeluTanh && args.arithmetic == Arithmetic::kSglang;
  return approximates ? kernels::Gate::kSglangGeluTanh : static_cast<kernels::Gate>(args.activation);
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
  Extent tokens;
  match("x", args.x).shape({tokens, kAnySize}).dtype({fp16, bf16}).dense_last();
  if (args.x.shape[1] % 2 != 0) match.fail(text("x has width {}, expected an even one", args.x.shape[1]));
  Extent width{args.x.shape[1] / 2, "half of x"};
  match("out", args.out).shape({tokens, width}).dtype_of("x", args.x).dense_last().writable();
  if (word_of(args.activation) == kUnknownWord) match.fail("activation is not one of Activation's values");
  if (word_of(args.arithmetic) == kUnknownWord) match.fail("arithmetic is not one of Arithmetic's values");
  if (args.out.empty()) return;
  if (args.out.data == args.x.data && tokens.size > 1 && args.out.strides[0] != args.x.strides[0])
    match.fail("out starts where x does but has other rows, expected a half of x or another tensor");

  Alignment alignment;
  alignment.add(args.x);
  alignment.add(args.out);
  alignment.add(width.size * size_of(args.x.dtype));
  const bool is_aligned = alignment.bytes() == kernels::kWidestAccess;
  const std::int64_t row_pieces = is_aligned ? width.size * size_of(args.x.dtype) / kernels::kWidestAccess : width.size;
  if (row_pieces > kMaxPieces || tokens.size > kMaxPieces || tokens.size * row_pieces > kMaxPieces) {
    match.fail(text("out has {} rows of {} elements, which is too many for one call; split the batch", tokens.size,
                    width.size));
  }
  const Kernel kernel = runtime.kernel(act_and_mul_template()(args.x.dtype), match.device());
  const kernels::ActAndMulParams params{.x = static_cast<const char*>(args.x.data),
                                        .out = static_cast<char*>(args.out.data),
                                        .x_stride = args.x.stride_bytes(0),
                                        .out_stride = args.out.stride_bytes(0),
                                        .per_row = kernels::Divisor::of(static_cast<u32>(row_pieces)),
                                        .row_pieces = static_cast<u32>(row_pieces),
                                        .pieces = static_cast<u32>(tokens.size * row_pieces),
                                        .first_wave = kWaveBlocks * static_cast<u32>(kernel.gpu().multiprocessors),
                                        .gate = gate_of(args)};
  const std::int64_t blocks = ceil_div(params.pieces, kernels::kActivationBlock);
  kernel.entry(is_aligned ? static_cast<std::size_t>(params.gate) : kGates.size())
      .launch({.grid = blocks, .block = kernels::kActivationBlock, .stream = stream}, params);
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
