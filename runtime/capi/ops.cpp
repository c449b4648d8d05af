// Written by tools/generate from the declarations in runtime/ops.

#include "capi/invoke.hpp"

using namespace kjit::capi;

kjit_status kjit_store_cache(kjit_runtime* runtime, const kjit_store_cache_args* args, kjit_stream stream) {
  return guarded([&] {
    static const auto& function = function_named("store_cache");
    const auto given = current_version(args, "args");
    run(function, runtime,
        {given.k, given.v, given.k_cache, given.v_cache, given.indices, given.slots, given.row_bytes, given.v_row_bytes,
         given.num_split},
        stream);
  });
}

kjit_status kjit_can_use_store_cache(kjit_runtime* runtime, int64_t row_bytes, int64_t v_row_bytes, int32_t arch) {
  return guarded([&] {
    static const auto& function = function_named("can_use_store_cache");
    ask(function, runtime, {row_bytes, v_row_bytes}, arch);
  });
}

kjit_status kjit_store_kv_index(kjit_runtime* runtime, const kjit_store_kv_index_args* args, kjit_stream stream) {
  return guarded([&] {
    static const auto& function = function_named("store_kv_index");
    const auto given = current_version(args, "args");
    run(function, runtime,
        {given.k, given.v, given.k_cache, given.v_cache, given.idx_k, given.idx_k_cache, given.idx_v, given.idx_v_cache,
         given.indices, given.slots, given.num_kv_heads, given.head_bytes},
        stream);
  });
}

kjit_status kjit_store_mla(kjit_runtime* runtime, const kjit_store_mla_args* args, kjit_stream stream) {
  return guarded([&] {
    static const auto& function = function_named("store_mla");
    const auto given = current_version(args, "args");
    run(function, runtime, {given.k_nope, given.k_rope, given.cache, given.indices, given.slots}, stream);
  });
}

kjit_status kjit_qknorm(kjit_runtime* runtime, const kjit_qknorm_args* args, kjit_stream stream) {
  return guarded([&] {
    static const auto& function = function_named("qknorm");
    const auto given = current_version(args, "args");
    run(function, runtime, {given.q, given.k, given.q_weight, given.k_weight, given.norm, given.eps, given.arithmetic},
        stream);
  });
}

kjit_status kjit_rope(kjit_runtime* runtime, const kjit_rope_args* args, kjit_stream stream) {
  return guarded([&] {
    static const auto& function = function_named("rope");
    const auto given = current_version(args, "args");
    run(function, runtime, {given.q, given.k, given.cos_sin_cache, given.positions, given.is_neox}, stream);
  });
}

kjit_status kjit_qknorm_rope(kjit_runtime* runtime, const kjit_qknorm_rope_args* args, kjit_stream stream) {
  return guarded([&] {
    static const auto& function = function_named("qknorm_rope");
    const auto given = current_version(args, "args");
    run(function, runtime,
        {given.q, given.k, given.q_weight, given.k_weight, given.cos_sin_cache, given.positions, given.is_neox,
         given.eps, given.round_norm_before_rope, given.head_dim, given.rope_dim, given.arithmetic},
        stream);
  });
}

kjit_status kjit_qknorm_rope_store(kjit_runtime* runtime, const kjit_qknorm_rope_store_args* args, kjit_stream stream) {
  return guarded([&] {
    static const auto& function = function_named("qknorm_rope_store");
    const auto given = current_version(args, "args");
    run(function, runtime,
        {given.q,
         given.k,
         given.v,
         given.q_weight,
         given.k_weight,
         given.cos_sin_cache,
         given.positions,
         given.k_cache,
         given.v_cache,
         given.indices,
         given.is_neox,
         given.norm,
         given.eps,
         given.kv_dtype,
         given.k_scale_tensor,
         given.k_scale,
         given.v_scale_tensor,
         given.v_scale,
         given.slots,
         given.head_dim,
         given.rope_dim,
         given.arithmetic},
        stream);
  });
}

kjit_status kjit_topk_v1(kjit_runtime* runtime, const kjit_topk_args* args, kjit_stream stream) {
  return guarded([&] {
    static const auto& function = function_named("topk_v1");
    const auto given = current_version(args, "args");
    run(function, runtime,
        {given.scores, given.seq_lens, given.page_tables, given.out_page_indices, given.page_size,
         given.out_raw_indices, given.sorted, given.trigger_at_exit},
        stream);
  });
}

kjit_status kjit_topk_v2(kjit_runtime* runtime, const kjit_topk_args* args, const kjit_tensor* plan,
                         kjit_stream stream) {
  return guarded([&] {
    static const auto& function = function_named("topk_v2");
    const auto given = current_version(args, "args");
    run(function, runtime,
        {given.scores, given.seq_lens, given.page_tables, given.out_page_indices, given.page_size,
         given.out_raw_indices, given.sorted, plan, given.trigger_at_exit},
        stream);
  });
}

kjit_status kjit_plan_topk_v2(kjit_runtime* runtime, const kjit_tensor* seq_lens, const kjit_tensor* plan,
                              int64_t static_threshold, kjit_stream stream) {
  return guarded([&] {
    static const auto& function = function_named("plan_topk_v2");
    run(function, runtime, {seq_lens, plan, static_threshold}, stream);
  });
}

kjit_status kjit_topk_select(kjit_runtime* runtime, const kjit_topk_select_args* args, kjit_stream stream) {
  return guarded([&] {
    static const auto& function = function_named("topk_select");
    const auto given = current_version(args, "args");
    run(function, runtime,
        {given.scores, given.seq_lens, given.out_indices, given.row_starts, given.out_offsets, given.page_tables,
         given.row_to_table, given.out_raw_indices, given.page_size, given.sorted, given.trigger_at_exit},
        stream);
  });
}

kjit_status kjit_can_use_topk(kjit_runtime* runtime, int64_t topk, int64_t version, int32_t arch) {
  return guarded([&] {
    static const auto& function = function_named("can_use_topk");
    ask(function, runtime, {topk, version}, arch);
  });
}

kjit_status kjit_act_and_mul(kjit_runtime* runtime, const kjit_act_and_mul_args* args, kjit_stream stream) {
  return guarded([&] {
    static const auto& function = function_named("act_and_mul");
    const auto given = current_version(args, "args");
    run(function, runtime, {given.x, given.out, given.activation, given.arithmetic}, stream);
  });
}

kjit_status kjit_rmsnorm(kjit_runtime* runtime, const kjit_rmsnorm_args* args, kjit_stream stream) {
  return guarded([&] {
    static const auto& function = function_named("rmsnorm");
    const auto given = current_version(args, "args");
    run(function, runtime, {given.x, given.weight, given.out, given.residual, given.norm, given.eps}, stream);
  });
}

kjit_status kjit_quantize_fp8(kjit_runtime* runtime, const kjit_quantize_fp8_args* args, kjit_stream stream) {
  return guarded([&] {
    static const auto& function = function_named("quantize_fp8");
    const auto given = current_version(args, "args");
    run(function, runtime,
        {given.x, given.q, given.scales, given.row_counts, given.sorted, given.assignments, given.power_of_two,
         given.nan_as},
        stream);
  });
}

kjit_status kjit_silu_and_mul_fp8(kjit_runtime* runtime, const kjit_silu_and_mul_fp8_args* args, kjit_stream stream) {
  return guarded([&] {
    static const auto& function = function_named("silu_and_mul_fp8");
    const auto given = current_version(args, "args");
    run(function, runtime,
        {given.x, given.q, given.scales, given.row_counts, given.sorted, given.assignments, given.power_of_two,
         given.nan_as, given.round_activation},
        stream);
  });
}

kjit_status kjit_rmsnorm_fp8(kjit_runtime* runtime, const kjit_rmsnorm_fp8_args* args, kjit_stream stream) {
  return guarded([&] {
    static const auto& function = function_named("rmsnorm_fp8");
    const auto given = current_version(args, "args");
    run(function, runtime,
        {given.x, given.weight, given.q, given.scales, given.residual, given.out, given.norm, given.eps,
         given.power_of_two, given.nan_as},
        stream);
  });
}

kjit_status kjit_argmax(kjit_runtime* runtime, const kjit_argmax_args* args, kjit_stream stream) {
  return guarded([&] {
    static const auto& function = function_named("argmax");
    const auto given = current_version(args, "args");
    run(function, runtime, {given.logits, given.out}, stream);
  });
}

kjit_status kjit_moe_route(kjit_runtime* runtime, const kjit_moe_route_args* args, kjit_stream stream) {
  return guarded([&] {
    static const auto& function = function_named("moe_route");
    const auto given = current_version(args, "args");
    run(function, runtime,
        {given.logits, given.weights, given.ids, given.k, given.scoring, given.bias, given.groups, given.kept_groups,
         given.renormalize, given.eps, given.scale, given.shared_experts, given.shared_weight, given.valid_tokens},
        stream);
  });
}

kjit_status kjit_moe_align(kjit_runtime* runtime, const kjit_moe_align_args* args, kjit_stream stream) {
  return guarded([&] {
    static const auto& function = function_named("moe_align");
    const auto given = current_version(args, "args");
    run(function, runtime,
        {given.ids, given.sorted, given.block_experts, given.total, given.experts, given.block_size,
         given.drop_unassigned},
        stream);
  });
}

kjit_status kjit_moe_act_and_mul(kjit_runtime* runtime, const kjit_moe_act_and_mul_args* args, kjit_stream stream) {
  return guarded([&] {
    static const auto& function = function_named("moe_act_and_mul");
    const auto given = current_version(args, "args");
    run(function, runtime,
        {given.x, given.out, given.expert_ids, given.activation, given.arithmetic, given.rows_per_id, given.sorted,
         given.total, given.assignments},
        stream);
  });
}
