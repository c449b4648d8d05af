"""Which attention layers of a server may have the one-launch forward: those where it does what SGLang's does."""

import sys
from typing import Any, NamedTuple

import torch

from ._attention import FP8, FusedAttention
from ._calls import ONE_WARP_HEAD_DIMS
from ._hook import DeclinedError
from ._known_code import is_known, require

# These store a layer's K and V through the pool and nowhere else. TensorRT-LLM's does too, unless the cache is fp8.
_PLAIN_BACKENDS = ("triton", "fa3", "fa4", "flashinfer")

# With one of these set, a layer runs a fused kernel of SGLang's.
_OWN_FUSIONS = ("use_table_qk_norm_rope", "use_jit_qk_norm_rope", "use_fused_qk_norm_rope", "use_fused_qk_norm_mrope")


class _Family(NamedTuple):
    owner: str
    methods: tuple[str, ...]
    """`forward` and those that it goes through."""
    helpers: tuple[str, ...] = ()
    """The functions of layers.qk_norm that it calls, each from the one before."""


_FAMILIES = (
    _Family(
        "srt.models.qwen3:Qwen3Attention",
        ("forward", "forward_prepare_native"),
        ("apply_qk_norm_rope", "apply_qk_norm"),
    ),
    _Family(
        "srt.models.qwen3_moe:Qwen3MoeAttention",
        ("forward", "forward_prepare", "forward_core", "forward_prepare_native", "apply_qk_norm_rope"),
        ("apply_qk_norm",),
    ),
    _Family("srt.models.llama:LlamaAttention", ("forward", "forward_prepare_native")),
    _Family("srt.models.qwen2:Qwen2Attention", ("forward",)),
)


def _family_of(layer: Any) -> _Family:
    """Goes by the code, so that models which repeat or inherit a family's forward count too."""
    forward = layer.forward
    name = getattr(forward, "__qualname__", type(layer).__name__)
    for family in _FAMILIES:
        if is_known(forward, f"{family.owner}.forward") or f"{family.owner}.forward".endswith(f":{name}"):
            for method in family.methods:
                function = getattr(layer, method, None)
                require(function, f"{family.owner}.{method}")
            for helper in family.helpers:
                function = getattr(function, "__globals__", {}).get(helper)
                require(function, f"srt.layers.qk_norm:{helper}")
            return family
    raise DeclinedError(f"{name} has no one-launch form")


def _decline_any(reasons: dict[str, object]) -> None:
    for reason, holds in reasons.items():
        if holds:
            raise DeclinedError(reason)


def check_settings() -> None:
    """Tensor and pipeline parallelism pass, since they only change the layer's sizes and what its projections do."""
    from sglang.kernels.fused_op import get_fused_op_backend
    from sglang.srt import runtime_context as context
    from sglang.srt.environ import envs

    parallel, execution = context.get_parallel(), context.get_exec()
    graph, deterministic = execution.graph, execution.deterministic
    _decline_any(
        {
            "attention is data-parallel": parallel.attn_dp_size > 1,
            "attention is context-parallel": parallel.attn_cp_size > 1 or parallel.dcp_size > 1,
            "two-batch overlap is on": execution.overlap.enable_two_batch_overlap,
            "speculative decoding is on": context.get_spec().speculative_algorithm,
            "diffusion decoding is on": execution.dllm.dllm_algorithm,
            "LoRA is on": context.get_lora().enable_lora,
            "torch.compile is on": graph.enable_torch_compile
            or graph.cuda_graph_config.prefill.tc_compiler == "inductor",
            "deterministic inference is on": deterministic.enable_deterministic_inference
            or deterministic.rl_on_policy_target
            or envs.SGLANG_ENABLE_DETERMINISTIC_INFERENCE.get(),
            "SGLANG_FORCE_FUSED_OP_BACKEND is set": get_fused_op_backend(),
            "the KV canary is on": context.get_observability().kv_canary != "none",
        }
    )


def _check_pool(runner: Any, attn: Any) -> None:
    pool = runner.token_to_kv_pool
    if type(pool) is not sys.modules["sglang.srt.mem_cache.memory_pool"].MHATokenToKVPool:
        raise DeclinedError(f"the KV pool is a {type(pool).__name__}")
    for method in ("set_kv_buffer", "_store_kv_layer"):
        require(getattr(pool, method), f"srt.mem_cache.memory_pool:MHATokenToKVPool.{method}")
    is_fp8 = pool.dtype in FP8
    backends = {runner.prefill_attention_backend_str, runner.decode_attention_backend_str}
    others = backends - {*_PLAIN_BACKENDS, *(() if is_fp8 else ("trtllm_mha",))}
    scales = [scale for scale in (attn.k_scale, attn.v_scale) if is_fp8 and scale is not None]
    _decline_any(
        {
            f"the attention backend is {' and '.join(sorted(map(str, others)))}": others,
            f"the KV cache's layout is {pool.kv_cache_layout}": pool.kv_cache_layout != "nhd",
            f"the KV cache is {pool.dtype}": pool.is_quantized_kv_cache or not (is_fp8 or pool.dtype == runner.dtype),
            "the KV cache has other heads than the layer": (pool.head_num, pool.head_dim, pool.v_head_dim)
            != (attn.tp_k_head_num, attn.head_dim, attn.head_dim),
            # PyTorch divides by anything else with other roundings.
            "a KV scale is not a 0-dim tensor on the device": any(
                not torch.is_tensor(scale) or scale.ndim or scale.device != pool.k_buffer[0].device for scale in scales
            ),
        }
    )


def _check_parts(layer: Any, dtype: Any, *, normed: bool) -> None:
    attn, rope = layer.attn, layer.rotary_emb
    require(attn.forward, "srt.layers.radix_attention:RadixAttention.forward")
    if not hasattr(rope, "_resolve_forward_method"):
        raise DeclinedError(f"{type(rope).__name__} has no one-launch form")
    require(rope.forward, "kernels.fused_op:BaseFusedOp.forward")
    chosen = rope._forward_method or rope._resolve_forward_method()
    require(chosen, "srt.layers.rotary_embedding.base:RotaryEmbedding.forward_cuda")
    norms = (layer.q_norm, layer.k_norm) if normed else ()
    _decline_any(
        {
            "--enable-fused-qk-norm-rope is on": any(getattr(layer, flag, False) for flag in _OWN_FUSIONS),
            f"head_dim is {attn.head_dim}": rope.use_fallback_kernel
            or rope.head_size != attn.head_dim
            or (normed and attn.head_dim not in ONE_WARP_HEAD_DIMS),
            "the layer is not causal self-attention": attn.is_cross_attention or attn.attn_type.value != "decoder",
            "the layer has its own options for RoPE": attn.rotary_emb not in (None, rope)
            or attn.rope_output_dtype is not None
            or not attn.allow_fused_kv_store,
            "the QK norms differ in eps or dtype": len({norm.variance_epsilon for norm in norms}) > 1
            or any(norm.weight.dtype != dtype for norm in norms),
        }
    )


def fused_forward(layer: Any, runner: Any) -> FusedAttention:
    """Raises DeclinedError, with the reason, for a layer that must keep its own."""
    normed = bool(_family_of(layer).helpers)
    _check_pool(runner, layer.attn)
    _check_parts(layer, runner.dtype, normed=normed)
    return FusedAttention(layer, runner.token_to_kv_pool, runner.dtype, normed=normed)
