#ifndef KJIT_OPS_H
#define KJIT_OPS_H

/* The built-in ops of the C ABI. kjit.h includes this. Written by tools/generate from the declarations in runtime/ops.
 */

/* NOLINTBEGIN(modernize-*, readability-identifier-naming, misc-header-include-cycle) */

#include "kjit/kjit.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct kjit_store_cache_args {
  size_t struct_size;
  /* [tokens, width] or [tokens, heads, dim] of any dtype, with contiguous rows. May be null. */
  const kjit_tensor* k;
  const kjit_tensor* v;
  /* A row for each slot, or paged as [blocks, block_size, heads, dim] at any strides. May be null. */
  const kjit_tensor* k_cache;
  const kjit_tensor* v_cache;
  /* int32 or int64: the slots of the first tokens. One out of range trips a device assert. */
  const kjit_tensor* indices;
  const kjit_slot_options* slots;
  /* If not 0, what k's rows must measure. */
  int64_t row_bytes;
  /* Likewise for v. */
  int64_t v_row_bytes;
  /* 0, 1, 2 for rows that divide by 256 bytes, or 4 for 512. It changes nothing. */
  int64_t num_split;
} kjit_store_cache_args;

/* Sets k_cache[indices[i]] = k[i], and the same for v, as raw bytes. */
KJIT_C_API kjit_status kjit_store_cache(kjit_runtime* runtime, const kjit_store_cache_args* args, kjit_stream stream);

/* Whether store_cache takes rows of these sizes. v_row_bytes: 0 stands for the size of k's rows. Answers as
 * kjit_can_use does. */
KJIT_C_API kjit_status kjit_can_use_store_cache(kjit_runtime* runtime, int64_t row_bytes, int64_t v_row_bytes,
                                                int32_t arch);

typedef struct kjit_store_kv_index_args {
  size_t struct_size;
  /* May be null. */
  const kjit_tensor* k;
  const kjit_tensor* v;
  /* May be null. */
  const kjit_tensor* k_cache;
  const kjit_tensor* v_cache;
  /* One head for each token. */
  const kjit_tensor* idx_k;
  const kjit_tensor* idx_k_cache;
  /* May be null. */
  const kjit_tensor* idx_v;
  /* Unused without idx_v. May be null. */
  const kjit_tensor* idx_v_cache;
  const kjit_tensor* indices;
  const kjit_slot_options* slots;
  /* If not 0, what k's rows must hold. */
  int64_t num_kv_heads;
  /* If not 0, what idx_k's rows must measure. */
  int64_t head_bytes;
} kjit_store_kv_index_args;

/* Stores k, v, idx_k and perhaps idx_v in their caches at the same slots, as store_cache would. */
KJIT_C_API kjit_status kjit_store_kv_index(kjit_runtime* runtime, const kjit_store_kv_index_args* args,
                                           kjit_stream stream);

typedef struct kjit_store_mla_args {
  size_t struct_size;
  /* [tokens, width] or [tokens, 1, width] of any dtype. */
  const kjit_tensor* k_nope;
  const kjit_tensor* k_rope;
  /* As for store_cache, with one head as wide as both parts. */
  const kjit_tensor* cache;
  /* int32 or int64: the slots of the first tokens. One out of range trips a device assert. */
  const kjit_tensor* indices;
  const kjit_slot_options* slots;
} kjit_store_mla_args;

/* Sets cache[indices[i]] to k_nope[i] followed by k_rope[i], as raw bytes. */
KJIT_C_API kjit_status kjit_store_mla(kjit_runtime* runtime, const kjit_store_mla_args* args, kjit_stream stream);

typedef struct kjit_qknorm_args {
  size_t struct_size;
  /* fp16 or bf16 [tokens, heads, head_dim]. */
  const kjit_tensor* q;
  /* May be null. */
  const kjit_tensor* k;
  const kjit_tensor* q_weight;
  /* May be null. */
  const kjit_tensor* k_weight;
  /* "rms", which null stands for, or "gemma" or "none". */
  const char* norm;
  /* 0 stands for 1e-06. */
  double eps;
  /* "kjit", which null stands for, or "sglang". */
  const char* arithmetic;
} kjit_qknorm_args;

/* RMSNorm on each head of q and k, in place. */
KJIT_C_API kjit_status kjit_qknorm(kjit_runtime* runtime, const kjit_qknorm_args* args, kjit_stream stream);

typedef struct kjit_rope_args {
  size_t struct_size;
  /* fp16 or bf16 [tokens, heads, head_dim]. */
  const kjit_tensor* q;
  /* May be null. */
  const kjit_tensor* k;
  /* fp32 or q's dtype, [positions, rope_dim]: cosines, then sines. */
  const kjit_tensor* cos_sin_cache;
  const kjit_tensor* positions;
  int64_t is_neox;
} kjit_rope_args;

/* RoPE on the first rope_dim elements of each head of q and k, in place. */
KJIT_C_API kjit_status kjit_rope(kjit_runtime* runtime, const kjit_rope_args* args, kjit_stream stream);

typedef struct kjit_qknorm_rope_args {
  size_t struct_size;
  /* fp16 or bf16 [tokens, heads, head_dim]. */
  const kjit_tensor* q;
  /* May be null. */
  const kjit_tensor* k;
  const kjit_tensor* q_weight;
  /* May be null. */
  const kjit_tensor* k_weight;
  /* fp32 or q's dtype, [positions, rope_dim]: cosines, then sines. */
  const kjit_tensor* cos_sin_cache;
  const kjit_tensor* positions;
  /* If not 0, what q must have. */
  int64_t head_dim;
  /* If not 0, what cos_sin_cache must have. */
  int64_t rope_dim;
  /* 0 stands for 1e-06. */
  float eps;
  int32_t is_neox;
  /* Round each step to q's dtype, as separate ops would. */
  int32_t round_norm_before_rope;
  /* "kjit", which null stands for, or "sglang". */
  const char* arithmetic;
} kjit_qknorm_rope_args;

/* RMSNorm on each head of q and k, then RoPE on its first rope_dim elements, in place. */
KJIT_C_API kjit_status kjit_qknorm_rope(kjit_runtime* runtime, const kjit_qknorm_rope_args* args, kjit_stream stream);

typedef struct kjit_qknorm_rope_store_args {
  size_t struct_size;
  const kjit_tensor* q;
  /* May be null. */
  const kjit_tensor* k;
  /* May be null. */
  const kjit_tensor* v;
  /* May be null. */
  const kjit_tensor* q_weight;
  /* May be null. */
  const kjit_tensor* k_weight;
  const kjit_tensor* cos_sin_cache;
  const kjit_tensor* positions;
  /* May be null. */
  const kjit_tensor* k_cache;
  /* May be null. */
  const kjit_tensor* v_cache;
  /* May be null. */
  const kjit_tensor* indices;
  const kjit_slot_options* slots;
  /* "rms", which null stands for, or "gemma" or "none". */
  const char* norm;
  /* Defaults to the caches' dtype. Name it for fp8 that is held as uint8. May be null. */
  const char* kv_dtype;
  /* If not null, it takes k_scale's place. */
  const kjit_tensor* k_scale_tensor;
  /* If not null, it takes v_scale's place. */
  const kjit_tensor* v_scale_tensor;
  /* Divides k on its way to fp8: a number, or one fp32 element on the device. 0 stands for 1. */
  float k_scale;
  /* 0 stands for 1. */
  float v_scale;
  int64_t head_dim;
  int64_t rope_dim;
  /* 0 stands for 1e-06. */
  float eps;
  int32_t is_neox;
  /* "kjit", which null stands for, or "sglang". */
  const char* arithmetic;
} kjit_qknorm_rope_store_args;

/* qknorm_rope, then store_cache of k and v, in one launch. */
KJIT_C_API kjit_status kjit_qknorm_rope_store(kjit_runtime* runtime, const kjit_qknorm_rope_store_args* args,
                                              kjit_stream stream);

typedef struct kjit_topk_args {
  size_t struct_size;
  /* fp32 [rows, width]. */
  const kjit_tensor* scores;
  const kjit_tensor* seq_lens;
  /* Position p becomes page_tables[row, p / page_size] * page_size + p % page_size. */
  const kjit_tensor* page_tables;
  /* int32 [rows, k]. Places past the row's length get -1. */
  const kjit_tensor* out_page_indices;
  /* int32 [rows, k], for the same picks as positions. May be null. */
  const kjit_tensor* out_raw_indices;
  int64_t page_size;
  /* Ascending positions, rather than any order. */
  int64_t sorted;
  /* With PDL, the next kernel starts only as this one ends. */
  int64_t trigger_at_exit;
} kjit_topk_args;

/* Selects exactly the k greatest of each row's first seq_lens[row] scores, for a k of 512 or 1024. */
KJIT_C_API kjit_status kjit_topk_v1(kjit_runtime* runtime, const kjit_topk_args* args, kjit_stream stream);

/* As topk_v1, for any k up to 2048. plan: From plan_topk_v2. It steers speed alone, so it may be stale. May be null. */
KJIT_C_API kjit_status kjit_topk_v2(kjit_runtime* runtime, const kjit_topk_args* args, const kjit_tensor* plan,
                                    kjit_stream stream);

/* Lists the rows that are longer than a threshold, for topk_v2. plan: int32 [rows + 1, 2]. static_threshold: If it is
 * not positive, kjit chooses. */
KJIT_C_API kjit_status kjit_plan_topk_v2(kjit_runtime* runtime, const kjit_tensor* seq_lens, const kjit_tensor* plan,
                                         int64_t static_threshold, kjit_stream stream);

typedef struct kjit_topk_select_args {
  size_t struct_size;
  /* fp32 or bf16 [rows, width]. It is only read. */
  const kjit_tensor* scores;
  /* Each window's length. */
  const kjit_tensor* seq_lens;
  /* int32 [rows, k]. Places past the window's length get -1. */
  const kjit_tensor* out_indices;
  /* Each window's first column, from which its positions count. May be null. */
  const kjit_tensor* row_starts;
  /* Position p becomes p + out_offsets[row]. May be null. */
  const kjit_tensor* out_offsets;
  /* Position p becomes table[p / page_size] * page_size + p % page_size. May be null. */
  const kjit_tensor* page_tables;
  /* Each row's table, if not that of its own number. May be null. */
  const kjit_tensor* row_to_table;
  /* int32 [rows, k], for the same picks as positions. May be null. */
  const kjit_tensor* out_raw_indices;
  int64_t page_size;
  /* Ascending positions, rather than any order. */
  int64_t sorted;
  /* With PDL, the next kernel starts only as this one ends. */
  int64_t trigger_at_exit;
} kjit_topk_select_args;

/* Selects exactly the k greatest in a window of each row, for any k up to 4096. */
KJIT_C_API kjit_status kjit_topk_select(kjit_runtime* runtime, const kjit_topk_select_args* args, kjit_stream stream);

/* Whether this k suits topk_v1 (version 1) or topk_v2. Answers as kjit_can_use does. */
KJIT_C_API kjit_status kjit_can_use_topk(kjit_runtime* runtime, int64_t topk, int64_t version, int32_t arch);

typedef struct kjit_act_and_mul_args {
  size_t struct_size;
  /* fp16 or bf16 [tokens, 2 * width]. */
  const kjit_tensor* x;
  /* [tokens, width]. It may be either half of x. */
  const kjit_tensor* out;
  /* "silu", which null stands for, or "gelu" or "gelu_tanh". */
  const char* activation;
  /* "kjit", which null stands for, or "sglang". */
  const char* arithmetic;
} kjit_act_and_mul_args;

/* Sets out = activation(gate) * up, where gate and up are the two halves of a row of x. */
KJIT_C_API kjit_status kjit_act_and_mul(kjit_runtime* runtime, const kjit_act_and_mul_args* args, kjit_stream stream);

typedef struct kjit_rmsnorm_args {
  size_t struct_size;
  /* fp16 or bf16, [rows, width] or [tokens, heads, width]. */
  const kjit_tensor* x;
  const kjit_tensor* weight;
  /* Shaped like x. It may be x. */
  const kjit_tensor* out;
  /* If given, x is added to it in place, and the sum is normalized. May be null. */
  const kjit_tensor* residual;
  /* "rms", which null stands for, or "gemma" or "none". */
  const char* norm;
  /* 0 stands for 1e-06. */
  double eps;
} kjit_rmsnorm_args;

/* Sets out = x * rsqrt(mean(x * x) + eps) * weight, over the last dimension. */
KJIT_C_API kjit_status kjit_rmsnorm(kjit_runtime* runtime, const kjit_rmsnorm_args* args, kjit_stream stream);

typedef struct kjit_quantize_fp8_args {
  size_t struct_size;
  /* fp16 or bf16, [rows, width] or [experts, rows, width]. */
  const kjit_tensor* x;
  /* fp8_e4m3 or uint8: a code for each element of the result. */
  const kjit_tensor* q;
  /* fp32 at any strides, one for each group. By default groups have 128 elements. */
  const kjit_tensor* scales;
  /* One for each matrix of x. Rows from this count on are left unwritten. May be null. */
  const kjit_tensor* row_counts;
  /* moe_align's. Rows whose element is not in [0, assignments) are left unwritten. May be null. */
  const kjit_tensor* sorted;
  int64_t assignments;
  /* Rounds each scale up to one. */
  int64_t power_of_two;
  /* "nan", which null stands for, or "max" or "min". */
  const char* nan_as;
} kjit_quantize_fp8_args;

/* Gives each group of a row the scale max(abs(x), 1e-10) / 448, and sets q = x / scale. */
KJIT_C_API kjit_status kjit_quantize_fp8(kjit_runtime* runtime, const kjit_quantize_fp8_args* args, kjit_stream stream);

typedef struct kjit_silu_and_mul_fp8_args {
  size_t struct_size;
  /* fp16 or bf16, [rows, 2 * width] or [experts, rows, 2 * width]. */
  const kjit_tensor* x;
  /* fp8_e4m3 or uint8: a code for each element of the result. */
  const kjit_tensor* q;
  /* fp32 at any strides, one for each group. By default groups have 128 elements. */
  const kjit_tensor* scales;
  /* One for each matrix of x. Rows from this count on are left unwritten. May be null. */
  const kjit_tensor* row_counts;
  /* moe_align's. Rows whose element is not in [0, assignments) are left unwritten. May be null. */
  const kjit_tensor* sorted;
  int64_t assignments;
  /* Rounds each scale up to one. */
  int64_t power_of_two;
  /* "nan", which null stands for, or "max" or "min". */
  const char* nan_as;
  /* Rounds SiLU to x's dtype before the product. */
  int64_t round_activation;
} kjit_silu_and_mul_fp8_args;

/* act_and_mul with SiLU and then quantize_fp8, in one launch. */
KJIT_C_API kjit_status kjit_silu_and_mul_fp8(kjit_runtime* runtime, const kjit_silu_and_mul_fp8_args* args,
                                             kjit_stream stream);

typedef struct kjit_rmsnorm_fp8_args {
  size_t struct_size;
  /* fp16 or bf16 [rows, width]. */
  const kjit_tensor* x;
  const kjit_tensor* weight;
  /* fp8_e4m3 or uint8: a code for each element of the result. */
  const kjit_tensor* q;
  /* fp32 at any strides, one for each group. By default groups have 128 elements. */
  const kjit_tensor* scales;
  /* If given, x is added to it in place, and the sum is normalized. May be null. */
  const kjit_tensor* residual;
  /* If given, it gets the 16-bit result too. It may be x. May be null. */
  const kjit_tensor* out;
  /* "rms", which null stands for, or "gemma" or "none". */
  const char* norm;
  /* 0 stands for 1e-06. */
  double eps;
  /* Rounds each scale up to one. */
  int64_t power_of_two;
  /* "nan", which null stands for, or "max" or "min". */
  const char* nan_as;
} kjit_rmsnorm_fp8_args;

/* rmsnorm and then quantize_fp8, in one launch. */
KJIT_C_API kjit_status kjit_rmsnorm_fp8(kjit_runtime* runtime, const kjit_rmsnorm_fp8_args* args, kjit_stream stream);

typedef struct kjit_argmax_args {
  size_t struct_size;
  /* fp32, fp16 or bf16 [rows, width]. */
  const kjit_tensor* logits;
  /* int32 or int64 [rows]. */
  const kjit_tensor* out;
} kjit_argmax_args;

/* The position of each row's greatest value, and the lowest among equals. NaN is passed over. */
KJIT_C_API kjit_status kjit_argmax(kjit_runtime* runtime, const kjit_argmax_args* args, kjit_stream stream);

typedef struct kjit_moe_route_args {
  size_t struct_size;
  /* fp32, fp16 or bf16 [tokens, experts]. */
  const kjit_tensor* logits;
  /* fp32 [tokens, k + shared_experts]. */
  const kjit_tensor* weights;
  /* int32, of the same shape. The best expert comes first, and the lowest among equals. */
  const kjit_tensor* ids;
  int64_t k;
  /* "softmax", which null stands for, or "sigmoid". */
  const char* scoring;
  /* fp32, fp16 or bf16 [experts]. May be null. */
  const kjit_tensor* bias;
  /* The experts form this many equal groups. */
  int64_t groups;
  /* Only the experts of this many best groups are picked. 0 stands for all. */
  int64_t kept_groups;
  /* Divides a token's weights by their sum plus eps. */
  int64_t renormalize;
  /* 0 stands for 0. */
  double eps;
  /* Multiplies the routed weights, last. 0 stands for 1. */
  double scale;
  /* They take the last columns, with ids from experts on. */
  int64_t shared_experts;
  /* 0 stands for 1. */
  double shared_weight;
  /* One int32. Tokens from there on get weight 0 and id -1. May be null. */
  const kjit_tensor* valid_tokens;
} kjit_moe_route_args;

/* Picks each token's k best experts, and gives their weights and ids. */
KJIT_C_API kjit_status kjit_moe_route(kjit_runtime* runtime, const kjit_moe_route_args* args, kjit_stream stream);

typedef struct kjit_moe_align_args {
  size_t struct_size;
  /* int32 or int64: a vector, or contiguous [tokens, k]. An id out of range counts as -1. */
  const kjit_tensor* ids;
  /* int32 flat positions in ids. Padding is the size of ids. */
  const kjit_tensor* sorted;
  /* int32: each block's expert. */
  const kjit_tensor* block_experts;
  /* int32: how much of sorted is used. A second element gets the blocks of expert -1. */
  const kjit_tensor* total;
  int64_t experts;
  int64_t block_size;
  /* Leaves out those of expert -1, which otherwise come first. */
  int64_t drop_unassigned;
} kjit_moe_align_args;

/* Sorts the elements of ids by expert, into blocks of block_size, for a grouped GEMM. */
KJIT_C_API kjit_status kjit_moe_align(kjit_runtime* runtime, const kjit_moe_align_args* args, kjit_stream stream);

typedef struct kjit_moe_act_and_mul_args {
  size_t struct_size;
  /* fp16 or bf16 [rows, 2 * width]. */
  const kjit_tensor* x;
  /* [rows, width]. */
  const kjit_tensor* out;
  /* int32 or int64. A row whose id is negative is skipped. */
  const kjit_tensor* expert_ids;
  /* "silu", which null stands for, or "gelu" or "gelu_tanh". */
  const char* activation;
  /* "kjit", which null stands for, or "sglang". */
  const char* arithmetic;
  /* 0 stands for 1. */
  int64_t rows_per_id;
  /* From moe_align, for rows in its order. Its padding is skipped. May be null. */
  const kjit_tensor* sorted;
  /* From moe_align. May be null. */
  const kjit_tensor* total;
  /* The size of the ids it sorted. */
  int64_t assignments;
} kjit_moe_act_and_mul_args;

/* act_and_mul on the rows that belong to an expert. The others of out stay as they are. */
KJIT_C_API kjit_status kjit_moe_act_and_mul(kjit_runtime* runtime, const kjit_moe_act_and_mul_args* args,
                                            kjit_stream stream);

#ifdef __cplusplus
}
#endif

/* NOLINTEND(modernize-*, readability-identifier-naming, misc-header-include-cycle) */

#endif
