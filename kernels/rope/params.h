#pragma once

// What qknorm_rope and qknorm_rope_store share between host and device. Strides are in bytes.

#include "../common/params.h"

namespace kjit::kernels {

constexpr int kRopeBlock = 128;

/// In a large batch a lane group takes this many heads of a token, and loads the weights, cosines and sines once for
/// them all. A small batch is latency-bound, and does best with one.
constexpr int kBatchHeads = 2;

/// How many lanes share a head: one for every 8 elements, rounded up to a power of two, within a warp.
constexpr u32 lanes_per_head(u32 head_dim) {
  u32 lanes = 1;
  while (lanes * 8 < head_dim && lanes < 32) lanes *= 2;
  return lanes;
}

/// A `[tokens, count, head_dim]` tensor.
struct Heads {
  char* data;
  i64 token_stride;
  i64 head_stride;
  u32 count;
  u32 groups;  ///< Lane groups that a token's heads take.
};

struct RopeParams {
  Heads q;
  Heads k;
  const char* q_weight;
  const char* k_weight;
  const char* table;  ///< A row for each position: the cosines, then the sines.
  i64 table_stride;
  i64 table_rows;
  IndexList positions;
  Divisor per_token;  ///< By a token's lane groups.
  u32 tokens;
  float eps;
};

}  // namespace kjit::kernels
