#pragma once

// What act_and_mul and its form for experts share.

#include "kernels/act_and_mul_params.h"
#include "kjit/ops/act_and_mul.hpp"
#include "ops/common.hpp"

namespace kjit::ops {

template <>
inline constexpr std::array<std::string_view, 3> kWords<Activation>{"silu", "gelu", "gelu_tanh"};

/// In the order of kernels::Gate.
inline constexpr std::array kGates{"kSilu", "kGelu", "kGeluTanh", "kSglangGeluTanh"};

struct Gating {
  kernels::ActAndMulParams params{};  ///< With no pieces for an empty batch, and no first wave yet.
  bool is_aligned = false;

  Launch launch(Stream stream) const {
    return {.grid = ceil_div(params.pieces, kernels::kActivationBlock),
            .block = kernels::kActivationBlock,
            .stream = stream};
  }
};

/// Checks the arguments.
[[gnu::always_inline]] inline Gating gating_of(Matcher& match, const ActAndMulArgs& args) {
  Extent tokens;
  match("x", args.x).shape({tokens, kAnySize}).dtype({fp16, bf16}).dense_last();
  if (args.x.shape[1] % 2 != 0) match.fail(text("x has width {}, expected an even one", args.x.shape[1]));
  Extent width{args.x.shape[1] / 2, "half of x"};
  match("out", args.out).shape({tokens, width}).dtype_of("x", args.x).dense_last().writable();
  if (word_of(args.activation) == kUnknownWord) match.fail("activation is not one of Activation's values");
  if (word_of(args.arithmetic) == kUnknownWord) match.fail("arithmetic is not one of Arithmetic's values");
  if (args.out.empty()) return {};
  if (args.out.data == args.x.data && tokens.size > 1 && args.out.strides[0] != args.x.strides[0])
    match.fail("out starts where x does but has other rows, expected a half of x or another tensor");

  Alignment alignment;
  alignment.add(args.x);
  alignment.add(args.out);
  alignment.add(width.size * size_of(args.x.dtype));
  const bool is_aligned = alignment.bytes() == kernels::kWidestAccess;
  const std::int64_t row_pieces = is_aligned ? width.size * size_of(args.x.dtype) / kernels::kWidestAccess : width.size;
  constexpr std::int64_t kMaxPieces = INT32_MAX;  // They are numbered in 32 bits.
  if (row_pieces > kMaxPieces || tokens.size > kMaxPieces || tokens.size * row_pieces > kMaxPieces) {
    match.fail(text("out has {} rows of {} elements, which is too many for one call; split the batch", tokens.size,
                    width.size));
  }
  const bool approximates = args.activation == Activation::kGeluTanh && args.arithmetic == Arithmetic::kSglang;
  return {{.x = static_cast<const char*>(args.x.data),
           .out = static_cast<char*>(args.out.data),
           .x_stride = args.x.stride_bytes(0),
           .out_stride = args.out.stride_bytes(0),
           .per_row = kernels::Divisor::of(static_cast<u32>(row_pieces)),
           .row_pieces = static_cast<u32>(row_pieces),
           .pieces = static_cast<u32>(tokens.size * row_pieces),
           .first_wave = 0,
           .gate = approximates ? kernels::Gate::kSglangGeluTanh : static_cast<kernels::Gate>(args.activation)},
          is_aligned};
}

}  // namespace kjit::ops
