"""The models that are served, with their published widths. A name with a layer count, as in `-2l`, is cut to it."""

from typing import Any, NamedTuple


class Case(NamedTuple):
    config: dict[str, Any]
    """A Hugging Face config.json."""
    kv_dtype: str = "auto"
    kv_scale: float | None = None
    is_fused: bool = True
    """Whether the plugin gives its attention the one-launch forward."""


def _config(architecture: str, model_type: str, **fields: Any) -> dict[str, Any]:
    return {
        "architectures": [architecture],
        "model_type": model_type,
        "torch_dtype": "bfloat16",
        "hidden_act": "silu",
        "rms_norm_eps": 1e-6,
        "head_dim": 128,
        "num_key_value_heads": 8,
        "vocab_size": 151936,
        "max_position_embeddings": 40960,
        "rope_theta": 1e6,
        "bos_token_id": 1,
        "eos_token_id": 2,
    } | fields


def _sizes(layers: int, hidden: int, heads: int, intermediate: int) -> dict[str, int]:
    return {
        "num_hidden_layers": layers,
        "hidden_size": hidden,
        "num_attention_heads": heads,
        "intermediate_size": intermediate,
    }


_QWEN3_SMALL = _config("Qwen3ForCausalLM", "qwen3", **_sizes(28, 1024, 16, 3072), tie_word_embeddings=True)
_QWEN3 = _config("Qwen3ForCausalLM", "qwen3", **_sizes(36, 4096, 32, 12288))
_LLAMA3_ROPE = {
    "rope_type": "llama3",
    "factor": 8.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 8192,
}
_LLAMA3 = _config(
    "LlamaForCausalLM", "llama", **_sizes(2, 4096, 32, 14336),
    vocab_size=128256, rms_norm_eps=1e-5, rope_theta=5e5, rope_scaling=_LLAMA3_ROPE,
)  # fmt: skip
_QWEN2 = _config(
    "Qwen2ForCausalLM", "qwen2", **_sizes(2, 896, 14, 4864), head_dim=64, num_key_value_heads=2, torch_dtype="float16"
)
_QWEN3_MOE = _config(
    "Qwen3MoeForCausalLM", "qwen3_moe", **_sizes(2, 2048, 32, 6144),
    num_key_value_heads=4, num_experts=128, num_experts_per_tok=8, moe_intermediate_size=768, norm_topk_prob=True,
)  # fmt: skip
_GLM4_MOE = _config(
    "Glm4MoeForCausalLM", "glm4_moe", **_sizes(2, 4096, 96, 10944), vocab_size=151552,
    n_routed_experts=128, n_shared_experts=1, num_experts_per_tok=8, moe_intermediate_size=1408,
    first_k_dense_replace=1, use_qk_norm=True, partial_rotary_factor=0.5, attention_bias=True,
)  # fmt: skip
_GPT_OSS = _config(
    "GptOssForCausalLM", "gpt_oss", **_sizes(2, 2880, 64, 2880), vocab_size=201088, head_dim=64,
    num_local_experts=32, num_experts_per_tok=4, sliding_window=128, swiglu_limit=7.0, attention_bias=True,
)  # fmt: skip
_BLOCK_FP8 = {
    "quantization_config": {
        "quant_method": "fp8",
        "activation_scheme": "dynamic",
        "fmt": "e4m3",
        "weight_block_size": [128, 128],
    }
}
_GEMMA3 = _config(
    "Gemma3ForCausalLM", "gemma3_text", **_sizes(6, 1152, 4, 6912), vocab_size=262144, head_dim=256,
    num_key_value_heads=1, hidden_activation="gelu_pytorch_tanh", sliding_window=512, query_pre_attn_scalar=256,
)  # fmt: skip

CASES = {
    "qwen3-0.6b": Case(_QWEN3_SMALL),
    "qwen3-8b": Case(_QWEN3),
    "qwen3-2l-fp8": Case(_QWEN3_SMALL | {"num_hidden_layers": 2}, kv_dtype="fp8_e4m3"),
    "qwen3moe-2l": Case(_QWEN3_MOE),
    "glm4moe-2l": Case(_GLM4_MOE, is_fused=False),
    "gptoss-2l": Case(_GPT_OSS, is_fused=False),
    "qwen3-fp8-2l": Case(_QWEN3 | {"num_hidden_layers": 2} | _BLOCK_FP8),
    "qwen3moe-fp8-2l": Case(_QWEN3_MOE | _BLOCK_FP8),
    "qwen2-2l-fp16": Case(_QWEN2),
    "llama3-2l": Case(_LLAMA3),
    "llama3-2l-fp8": Case(_LLAMA3, kv_dtype="fp8_e4m3", kv_scale=0.3),
    "gemma3-6l": Case(_GEMMA3, is_fused=False),
}
