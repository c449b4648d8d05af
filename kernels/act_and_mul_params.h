#pragma once

#include "common/params.h"

namespace kjit::kernels {

constexpr u32 kActivationBlock = 256;

/// In a large batch a thread takes this many pieces, to have more bytes in flight.
constexpr u32 kActivationPieces = 2;

enum class Gate : u8 { kSilu, kGelu, kGeluTanh, kSglangGeluTanh };

struct ActAndMulParams {
  const char* x;
  char* out;
  i64 x_stride;
  i64 out_stride;
  Divisor per_row;  ///< By `row_pieces`.
  u32 row_pieces;   ///< Of the output.
  u32 pieces;       ///< Of the whole output.
  Gate gate;
};

}  // namespace kjit::kernels
