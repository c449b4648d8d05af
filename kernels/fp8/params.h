#pragma once

#include "../rmsnorm_params.h"

namespace kjit::kernels {

/// Elements in 16 bytes of input.
constexpr u32 kFp8Chunk = 8;

/// In a large batch a thread takes this many neighbouring chunks, to have more bytes in flight and fewer shuffles.
constexpr u32 kBatchChunks = 2;

constexpr u32 kMaxFp8Block = 256;

/// fp8 rows, and an fp32 scale for each group of their elements.
struct Fp8Rows {
  char* q;
  i64 q_stride;
  char* scales;
  i64 scales_stride;
  i64 group_stride;
  bool power_of_two;
  u8 nan_flip;  ///< The bits in which the code that a NaN should get differs from fp8's own NaN.
};

/// A piece is the part of a row that one thread takes. Pieces are numbered flat over a matrix.
struct QuantizeParams {
  const char* x;
  i64 x_stride;
  Divisor per_row;  ///< By `row_pieces`.
  u32 row_pieces;
  u32 pieces;
  u32 first_wave;  ///< The blocks that may start before the PDL wait ends. For others a prefetch is only a cost.
  Fp8Rows out;
};

/// For a stack of matrices, of which only some rows hold tokens.
struct FilteredQuantizeParams {
  QuantizeParams matrix;  ///< The first.
  i64 x_stride;
  i64 q_stride;
  i64 scales_stride;
  IndexList row_counts;  ///< Null for none, and so may `sorted` be.
  IndexList sorted;
  i64 assignments;
  u32 rows;
  bool round_activation;
};

/// The norm has one head, and its `out` may be null.
struct RmsnormFp8Params {
  RmsnormParams norm;
  Fp8Rows out;
};

}  // namespace kjit::kernels
