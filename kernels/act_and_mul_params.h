#pragma once

#include "common/params.h"

namespace kjit::kernels {

constexpr u32 kActivationBlock = 256;

enum class Gate : u8 { kSilu, kGelu, kGeluTanh, kSglangGeluTanh };

struct ActAndMulParams {
  const char* x;
  char* out;
  i64 x_stride;
  i64 out_stride;
  Divisor per_row;  ///< By `row_pieces`.
  u32 row_pieces;   ///< Of the output.
  u32 pieces;       ///< Of the whole output.
  u32 first_wave;   ///< The blocks that may start before the PDL wait ends. For others a prefetch is only a cost.
  Gate gate;
};

}  // namespace kjit::kernels
