#pragma once

#include "../act_and_mul_params.h"

namespace kjit::kernels {

// moe_route

constexpr u32 kRouteWarps = 4;
constexpr u32 kMaxRoutedExperts = 512;

enum class BiasType : u8 { kNone, kFp32, kFp16, kBf16 };

struct MoeRouteParams {
  const char* logits;
  const char* bias;
  const char* valid_tokens;  ///< May be null.
  char* weights;
  char* ids;
  i64 logits_stride;
  i64 weights_stride;
  i64 ids_stride;
  u32 tokens;
  u32 first_wave;   ///< As in ActAndMulParams.
  u32 slots;        ///< The routed experts, then the shared ones.
  u32 group_lanes;  ///< The lanes that hold a group. 0 where every group is kept.
  u32 kept_groups;
  float eps;
  float scale;
  float shared_weight;
  BiasType bias_type;
  bool is_softmax;
  bool renormalize;
};

/// Enough for a warp's shared memory: for each lane its experts' keys and scores, padding, and a pick.
constexpr u32 route_warp_bytes(u32 experts) { return 32 * ((experts + 31) / 32 * 8 + 16 + 8); }

// moe_align

constexpr u32 kMaxAlignBlock = 1024;

/// Each bin has a thread. Bin 0 is for the assignments that name no expert.
struct MoeAlignShared {
  u32 earlier[kMaxAlignBlock];  ///< The assignments before this block's share. Later, where the next one goes.
  u32 later[kMaxAlignBlock];    ///< All the others. Later, where the bin's padding starts.
  u32 warp_blocks[kMaxAlignBlock / 32];
};

struct MoeAlignParams {
  const char* ids;
  i32* sorted;
  i32* block_experts;
  i32* total;
  i64 ids_stride;
  Divisor per_block;  ///< By `block_size`.
  u32 block_size;
  u32 count;  ///< Of `ids`.
  u32 share;  ///< The assignments that a thread block places.
  u32 experts;
  u32 sorted_size;
  u32 sorted_vectors;  ///< The 16-byte pieces that it starts with. 0 if it is not aligned.
  u32 block_experts_size;
  bool drop_unassigned;
  bool counts_unassigned;  ///< Whether `total` has a second element.
};

// moe_act_and_mul

/// Which rows of an expert layer's activations hold anything.
struct RowFilter {
  const char* signs;  ///< The word of the first expert id that has its sign.
  i64 signs_stride;
  Divisor per_id;     ///< By the rows that share an id.
  const i32* sorted;  ///< Null unless the rows are in moe_align's order.
  const i32* total;
  u32 assignments;
};

struct MoeActAndMulParams {
  ActAndMulParams rows;
  RowFilter filter;
  bool is_eager;  ///< Whether a row is loaded before its verdict is known.
};

}  // namespace kjit::kernels
