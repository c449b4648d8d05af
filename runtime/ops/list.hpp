#pragma once

// The registry. Each name is a kernel, with a `<name>_op()` in this folder and a `<name>_suite()` in
// tools/workloads/ops.

#define KJIT_FOR_EACH_OP(EACH) \
  EACH(store_cache)            \
  EACH(store_kv_index)         \
  EACH(store_mla)              \
  EACH(qknorm)                 \
  EACH(rope)                   \
  EACH(qknorm_rope)            \
  EACH(qknorm_rope_store)      \
  EACH(topk_v1)                \
  EACH(topk_v2)                \
  EACH(act_and_mul)            \
  EACH(rmsnorm)                \
  EACH(quantize_fp8)           \
  EACH(silu_and_mul_fp8)       \
  EACH(rmsnorm_fp8)            \
  EACH(argmax)                 \
  EACH(moe_route)              \
  EACH(moe_align)              \
  EACH(moe_act_and_mul)        \
  EACH(clamp_position)         \
  EACH(copy_fields)
