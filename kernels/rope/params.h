#pragma once

// What qknorm_rope and qknorm_rope_store share between host and device. Strides are in bytes.

#include "../common/params.h"

namespace kjit::kernels {

constexpr int kRopeBlock = 128;

enum class HeadsEntry : u8 {
  kOneHead,    ///< For each lane group, in the fewest instructions. A small batch is bound by latency.
  kBatch,      ///< `group_heads` of them, which share their weights and angles.
  kUnaligned,  ///< One head, an element at a time.
};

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
  const char* weight;  ///< Of the norm.
  u32 count;
  u32 first_group;  ///< Among a token's lane groups.
};

enum Role : u8 { kQ, kK, kV, kRoles };

struct RopeParams {
  Heads heads[kRoles];  // NOLINT(*-avoid-c-arrays): NVRTC has no std::array.
  const char* table;    ///< A row for each position: the cosines, then the sines.
  i64 table_stride;
  i64 table_rows;
  IndexList positions;
  Divisor per_token;  ///< By `groups`.
  u32 groups;         ///< The lane groups that a token's heads take.
  u32 group_heads;    ///< The most heads that one of them takes.
  u32 first_wave;     ///< The blocks that may start before the PDL wait ends.
  u32 tokens;
  float eps;
};

}  // namespace kjit::kernels
