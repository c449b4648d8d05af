"""A valid call of every op, on tensors from `make(*shape, dtype=...)`."""


def calls(make):
    def tensors(dtype="bf16", **shapes):
        return {name: make(*shape, dtype=dtype) for name, shape in shapes.items()}

    caches = tensors(k_cache=(9, 128), v_cache=(9, 128)) | tensors("int64", indices=(3,))
    store = tensors(k=(3, 128), v=(3, 128)) | caches
    index = tensors(idx_k=(3, 64), idx_v=(3, 64), idx_k_cache=(9, 64), idx_v_cache=(9, 64))
    rope = tensors(q=(3, 4, 64), k=(3, 2, 64), q_weight=(64,), k_weight=(64,))
    rope |= tensors("fp32", cos_sin_cache=(16, 32)) | tensors("int64", positions=(3,)) | {"is_neox": True}
    fp8 = tensors("uint8", k_cache=(9, 128), v_cache=(9, 128)) | tensors("fp32", k_scale=(1,)) | {"v_scale": 0.375}
    lengths = tensors("int32", seq_lens=(3,))
    topk = tensors("int32", page_tables=(3, 16), out_page_indices=(3, 512), out_raw_indices=(3, 512))
    topk |= tensors("fp32", scores=(3, 1024)) | lengths | {"page_size": 64}
    groups = tensors("fp8_e4m3", q=(3, 256)) | tensors("fp32", scales=(3, 2))
    filtered = tensors("int32", row_counts=(1,), sorted=(3,)) | {"assignments": 3}
    select = tensors("int32", out_indices=(3, 512), row_starts=(3,), page_tables=(2, 16), row_to_table=(3,))
    select |= tensors(scores=(3, 1024)) | lengths | {"page_size": 64}
    return {
        "store_cache": store,
        "store_kv_index": store | index | {"num_kv_heads": 2, "head_bytes": 128},
        "fused_inplace_qknorm_rope": rope,
        "fused_qknorm_rope_store": rope | tensors(v=(3, 2, 64)) | caches | fp8,
        "qknorm": tensors(q=(3, 4, 64), k=(3, 2, 64), q_weight=(64,), k_weight=(64,)),
        "rope": {name: value for name, value in rope.items() if "weight" not in name},
        "act_and_mul": tensors(x=(3, 128), out=(3, 64)) | {"activation": "gelu"},
        "rmsnorm": tensors(x=(3, 64), weight=(64,), out=(3, 64), residual=(3, 64)),
        "moe_route": tensors(logits=(3, 128))
        | tensors("fp32", weights=(3, 8), bias=(128,))
        | tensors("int32", ids=(3, 8), valid_tokens=(1,))
        | {"k": 8},
        "moe_align": tensors("int32", ids=(3, 2), sorted=(24,), block_experts=(6,), total=(1,))
        | {"experts": 8, "block_size": 4},
        "moe_act_and_mul": tensors(x=(3, 128), out=(3, 64)) | tensors("int32", expert_ids=(3,)),
        "quantize_fp8": tensors(x=(3, 256)) | groups,
        "silu_and_mul_fp8": tensors(x=(3, 512)) | groups | filtered,
        "rmsnorm_fp8": tensors(x=(3, 256), weight=(256,), residual=(3, 256), out=(3, 256)) | groups,
        "store_mla": tensors(k_nope=(3, 512), k_rope=(3, 64), cache=(9, 576)) | tensors("int64", indices=(3,)),
        "argmax": tensors("fp32", logits=(3, 100)) | tensors("int64", out=(3,)),
        "topk_transform_512": topk,
        "topk_transform_512_v2": topk | tensors("int32", metadata=(4, 2)),
        "topk_select": select,
        "plan_topk_v2": lengths | tensors("int32", out=(4, 2)),
    }
