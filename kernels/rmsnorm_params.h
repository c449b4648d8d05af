#pragma once

#include "common/params.h"

namespace kjit::kernels {

constexpr u32 kNormChunk = 8;  ///< Elements in 16 bytes.

/// A row's squares are added in at most this many chains.
constexpr u32 kMaxNormChains = 1024;

/// In a large batch a thread takes this many chains, to have more bytes in flight.
constexpr u32 kBatchChains = 2;

/// A `[tokens, heads, width]` view. A matrix has one head.
struct NormRows {
  char* data;
  i64 token_stride;
  i64 head_stride;
};

struct RmsnormParams {
  NormRows x;
  NormRows residual;  ///< Null for none.
  NormRows out;
  const char* weight;
  Divisor per_token;  ///< By `heads`.
  u32 heads;
  u32 rows;
  u32 width;
  u32 groups;         ///< Of 32 chains, in a row.
  float gain_offset;  ///< 1 for Gemma.
  float eps;
};

}  // namespace kjit::kernels
