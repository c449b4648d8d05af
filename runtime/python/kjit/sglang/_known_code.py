"""The code of SGLang 1.0.1 that the fused forwards replace or rely on, known by digests of its source."""

import functools
import hashlib
import inspect
from types import CodeType

from ._hook import ChangedCodeError, DeclinedError

DIGESTS = {
    "srt.models.qwen3:Qwen3Attention.forward": "831ebf400e70d007",
    "srt.models.qwen3:Qwen3Attention.forward_prepare_native": "78b39ff632cf3397",
    "srt.models.qwen3_moe:Qwen3MoeAttention.forward": "050fc222f7c76d8c",
    "srt.models.qwen3_moe:Qwen3MoeAttention.forward_prepare": "8fc09ba6fdb66a2d",
    "srt.models.qwen3_moe:Qwen3MoeAttention.forward_core": "41f17e87a0157bc0",
    "srt.models.qwen3_moe:Qwen3MoeAttention.forward_prepare_native": "3f9f3cb768842862",
    "srt.models.qwen3_moe:Qwen3MoeAttention.apply_qk_norm_rope": "211347ddd78fc4c0",
    "srt.models.llama:LlamaAttention.forward": "232b19ff50081952",
    "srt.models.llama:LlamaAttention.forward_prepare_native": "eb09e68f522b40b5",
    "srt.models.qwen2:Qwen2Attention.forward": "41849402eca60994",
    "srt.layers.qk_norm:apply_qk_norm_rope": "90ad024e92aedbf0",
    "srt.layers.qk_norm:apply_qk_norm": "b17b0669c1048054",
    "srt.layers.radix_attention:RadixAttention.forward": "63e565c2ea71bc45",
    "srt.layers.rotary_embedding.base:RotaryEmbedding.forward_cuda": "71d98d7ae41f62e9",
    "srt.mem_cache.memory_pool:MHATokenToKVPool.set_kv_buffer": "e4867b28b310a921",
    "srt.mem_cache.memory_pool:MHATokenToKVPool._store_kv_layer": "448886ab6e4b6396",
    "kernels.fused_op:BaseFusedOp.forward": "8409909cd8058774",
    "srt.models.qwen3:Qwen3DecoderLayer.forward": "871fe62c6f14bab2",
    "srt.models.qwen3_moe:Qwen3MoeDecoderLayer.forward": "8f3ef55bf491f4f8",
    "srt.models.qwen2:Qwen2DecoderLayer.forward": "6d3680dbd7256ed2",
    "srt.models.llama:LlamaDecoderLayer.forward": "6d3680dbd7256ed2",
    "srt.models.qwen2:Qwen2MLP.forward": "5b9fb65f9ce331ab",
    "srt.models.llama:LlamaMLP.forward": "67e2a9d978a7b0b2",
    "srt.layers.layernorm:RMSNorm.forward_cuda": "43d4bfbd88d34d9b",
    "srt.layers.activation:SiluAndMul.forward_cuda": "bb5451a8d8e00e29",
    "srt.layers.linear:ColumnParallelLinear.forward": "566d33e2f987a0a5",
    "srt.layers.linear:RowParallelLinear.forward": "02852ba71ff6649a",
    "srt.layers.quantization.fp8:Fp8LinearMethod.apply": "af66a752c0100adc",
    "srt.layers.quantization.fp8_utils:triton_w8a8_block_fp8_linear": "7fe0d3899d1b5454",
    "srt.layers.quantization.fp8_utils:deepgemm_w8a8_block_fp8_linear_with_fallback": "b3ecc0dc88fb1e8b",
}
"""By module under `sglang`, and qualified name."""


def digest(source: str) -> str:
    return hashlib.sha256(source.encode()).hexdigest()[:16]


@functools.cache
def _digest_of(code: CodeType) -> str:
    try:
        return digest(inspect.getsource(code))
    except OSError:
        return ""


def is_known(function: object, name: str) -> bool:
    """Whether the function has that one's very source. Another plugin's wrapper around it has not."""
    code = getattr(function, "__code__", None)
    return code is not None and _digest_of(code) == DIGESTS[name]


def require(function: object, *names: str) -> None:
    """It must be one of these. One of another name is another model's; a namesake has been edited or wrapped."""
    if any(is_known(function, name) for name in names):
        return
    found = getattr(function, "__qualname__", repr(function))
    if any(name.endswith(f":{found}") for name in names):
        raise ChangedCodeError(f"{found} is not SGLang 1.0.1's, or another plugin has hooked it")
    raise DeclinedError(f"{found} has no one-launch form")
