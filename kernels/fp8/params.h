#pragma once

#include "../rmsnorm_params.h"

namespace kjit::kernels {

constexpr u32 kMaxFp8Block = 256;

/// Where most rows are padding, the time goes to starting blocks.
constexpr u32 kMaxSortedBlock = 512;

/// The elements of a row that one thread takes are a piece. A small batch is pure latency, and the smallest pieces end
/// it soonest. A group must fit in a warp.
constexpr u32 small_piece(u32 group_size) { return group_size > 4 * kWarpSize ? group_size / kWarpSize : 4; }

/// In a large batch a thread loads 32 bytes, from the `parts` of a row of x, to have enough of them in flight.
constexpr u32 large_piece(u32 parts) { return 16 / parts; }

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

/// Pieces are numbered flat over a matrix.
struct QuantizeParams {
  const char* x;
  Divisor per_row;  ///< By `row_pieces`.
  u32 row_pieces;
  u32 pieces;
  Fp8Rows out;
};

/// For a matrix, or a stack of them, of which only some rows hold tokens.
struct FilteredQuantizeParams {
  QuantizeParams matrix;  ///< The first.
  IndexList row_counts;   ///< Null for none, and so may `sorted` be.
  const i32* sorted;
  u32 assignments;
  u32 rows;
  i64 x_row_stride;
  i64 x_stride;
  i64 q_stride;
  i64 scales_stride;
  bool round_activation;
};

/// The norm has one head, and its `out` may be null.
struct RmsnormFp8Params {
  RmsnormParams norm;
  Fp8Rows out;
  u32 first_wave;  ///< The blocks that may start before the PDL wait ends. For others a prefetch is only a cost.
};

}  // namespace kjit::kernels
