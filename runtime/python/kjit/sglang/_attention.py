"""An attention layer's forward, with its QK norm, RoPE and KV store in one launch."""

from typing import Any

import torch
from torch.compiler import is_compiling

from .. import _ops
from .._ops import Tensor
from . import _specs
from ._hook import REFUSALS, DeclinedError, LayerTally

FP8 = (torch.float8_e4m3fn, torch.float8_e5m2)

_PADDING_SLOT = 0

LAYERS = LayerTally("fused_attention")


class FusedAttention:
    """Stands in for the `forward` of one layer.

    Weights, tables, scales and caches are looked up at each call, since SGLang may replace any of them.
    """

    def __init__(self, layer: Any, pool: Any, dtype: Any, *, normed: bool) -> None:
        self.layer, self.pool, self.dtype, self.normed = layer, pool, dtype, normed
        self.original = layer.forward
        attn, rope = layer.attn, layer.rotary_emb
        self.index = attn.layer_id - pool.start_layer
        self.head_dim = attn.head_dim
        self.heads = attn.tp_q_head_num, attn.tp_k_head_num, attn.tp_v_head_num
        self.options: dict[str, Any] = {
            "is_neox": rope.is_neox_style,
            "norm": "rms" if normed else "none",
            "eps": layer.q_norm.variance_epsilon if normed else 1e-6,
            "kv_dtype": pool.dtype,
            "reserved_skip_index": _PADDING_SLOT,
            "arithmetic": "sglang",
        }
        layout = self.head_dim, rope.rotary_dim, rope.is_neox_style, dtype, pool.dtype
        self.need = _specs.qknorm_rope_store(*layout, self.options["norm"])

    def __call__(self, positions: Tensor, hidden_states: Any, forward_batch: Any) -> Tensor:
        layer, pool, slots = self.layer, self.pool, forward_batch.out_cache_loc
        if is_compiling() or slots is None or slots.shape != positions.shape or not positions.numel():
            LAYERS.note_refusal(DeclinedError("the batch is empty, or lacks a cache slot for each position"))
            return self.original(positions, hidden_states, forward_batch)
        qkv = layer.qkv_proj(hidden_states)[0]
        q, k, v = qkv.unflatten(-1, (-1, self.head_dim)).split_with_sizes(self.heads, 1)
        caches = pool.k_buffer[self.index], pool.v_buffer[self.index]
        try:
            self._launch(q, k, v, positions, caches, slots, pool.size + pool.page_size)
        except REFUSALS as refusal:
            LAYERS.note_refusal(refusal)
            layer.forward = self.original  # for good, since each refusal costs a second projection
            return self.original(positions, hidden_states, forward_batch)
        LAYERS.served += 1
        return layer.o_proj(layer.attn(q.flatten(1), k, v, forward_batch, save_kv_cache=False))[0]

    def _scales(self) -> tuple[Tensor | None, Tensor | None]:
        attn = self.layer.attn
        return (attn.k_scale, attn.v_scale) if self.pool.dtype in FP8 else (None, None)

    def _launch(
        self,
        q: Tensor,
        k: Tensor,
        v: Tensor,
        positions: Tensor,
        caches: tuple[Tensor, Tensor],
        slots: Tensor,
        limit: int,
    ) -> None:
        layer = self.layer
        q_weight, k_weight = (layer.q_norm.weight, layer.k_norm.weight) if self.normed else (None, None)
        k_scale, v_scale = self._scales()
        _ops.fused_qknorm_rope_store(
            q, k, v, q_weight, k_weight, layer.rotary_emb.cos_sin_cache, positions, *caches, slots, size_limit=limit,
            k_scale=1.0 if k_scale is None else k_scale, v_scale=1.0 if v_scale is None else v_scale, **self.options,
        )  # fmt: skip

    def converts_as_pytorch_does(self) -> bool:
        """Stores every 16-bit value in a scratch fp8 cache. How a cast overflows depends on PyTorch's release."""
        device = self.pool.k_buffer[self.index].device
        patterns = torch.arange(-(1 << 15), 1 << 15, dtype=torch.int16, device=device)
        v = patterns.view(self.dtype).view(-1, 1, self.head_dim)
        caches = torch.zeros((2, len(v) + 1, *v.shape[1:]), dtype=torch.uint8, device=device)
        slots = torch.arange(len(v), device=device) + _PADDING_SLOT + 1
        self._launch(torch.zeros_like(v), torch.zeros_like(v), v, torch.zeros_like(slots), caches.unbind(), slots, 0)
        scale = self._scales()[1]
        expected = (v if scale is None else v.clone().div_(scale)).to(self.pool.dtype).float()
        stored = caches[1, 1:].view(self.pool.dtype).float()
        return bool(((stored == expected) | (stored.isnan() & expected.isnan())).all())
