"""A transformers Qwen3 served from a paged KV cache.

The weights and every other layer are the stock model's. What lies between the QKV projection and attention is one
launch of kjit's, or else the model's own PyTorch ops.
"""

from typing import Any

import torch
from torch import Tensor
from transformers.models.qwen3.modeling_qwen3 import apply_rotary_pos_emb

import kjit

PAGE_SIZE = 16


class Engine:
    """Runs `batch` sequences of up to `length` tokens."""

    def __init__(self, model: Any, batch: int, length: int, fused: bool) -> None:
        self.model, self.fused = model, fused
        config, device = model.config, model.device
        pages = -(-length // PAGE_SIZE)
        self.positions = torch.arange(pages * PAGE_SIZE, device=device)

        # Pages are handed out in any order, as in a server that has run for a while.
        page_table = torch.randperm(batch * pages, device=device).view(batch, pages)
        self.slots = page_table[:, self.positions // PAGE_SIZE] * PAGE_SIZE + self.positions % PAGE_SIZE
        shape = (config.num_hidden_layers, 2, self.slots.numel(), config.num_key_value_heads, config.head_dim)
        self.caches = torch.zeros(shape, dtype=model.dtype, device=device)

        # The stock model holds each angle twice. kjit takes a row of cosines, then sines.
        cos, sin = model.model.rotary_emb(torch.empty(0, device=device), self.positions[None])
        self.cos_sin = torch.cat([x[0, :, : config.head_dim // 2] for x in (cos, sin)], dim=1)

        self._graph: Any = None
        self._tokens, self._places = torch.zeros(2, batch, 1, dtype=torch.int64, device=device)

    def prefill(self, prompts: Tensor) -> Tensor:
        """The logits that follow `prompts`, which is `[batch, tokens]`."""
        return self._forward(prompts, self.positions[: prompts.shape[1]].repeat(len(prompts), 1))

    def capture(self) -> None:
        """Records the decode step. It writes to position 0, so call it before `prefill`."""
        side = torch.cuda.Stream()
        side.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(side):  # cuBLAS sets itself up on first use, which a capture can't include
            self._forward(self._tokens, self._places)
        torch.cuda.current_stream().wait_stream(side)
        self._graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(self._graph):
            self._logits = self._forward(self._tokens, self._places)

    def decode(self, tokens: Tensor, position: int) -> Tensor:
        """The logits that follow one more token for each sequence. The next step overwrites them."""
        self._tokens.copy_(tokens[:, None])
        self._places.fill_(position)
        self._graph.replay()
        return self._logits

    def _forward(self, tokens: Tensor, positions: Tensor) -> Tensor:
        body, config = self.model.model, self.model.config
        slots, places = self.slots.gather(1, positions).flatten(), positions.flatten()
        angles = None if self.fused else self._stock_angles(places)
        group = config.num_attention_heads // config.num_key_value_heads
        is_ahead = self.positions > positions.repeat_interleave(group, dim=1)[:, None, :, None]
        mask = torch.zeros_like(is_ahead, dtype=self.caches.dtype).masked_fill_(is_ahead, -torch.inf)

        hidden = body.embed_tokens(tokens.flatten())
        for layer, (k_cache, v_cache) in zip(body.layers, self.caches, strict=True):
            attention, x = layer.self_attn, layer.input_layernorm(hidden)
            projections = (attention.q_proj, attention.k_proj, attention.v_proj)
            q, k, v = (project(x).view(len(x), -1, config.head_dim) for project in projections)
            if angles is None:
                kjit.fused_qknorm_rope_store(
                    q, k, v, attention.q_norm.weight, attention.k_norm.weight, self.cos_sin, places,
                    k_cache, v_cache, slots, is_neox=True, eps=config.rms_norm_eps,
                )  # fmt: skip
            else:
                q, k = apply_rotary_pos_emb(attention.q_norm(q), attention.k_norm(k), *angles)
                k_cache.index_copy_(0, slots, k)
                v_cache.index_copy_(0, slots, v)
            hidden = hidden + attention.o_proj(self._attend(q, k_cache, v_cache, mask))
            hidden = hidden + layer.mlp(layer.post_attention_layernorm(hidden))
        return self.model.lm_head(body.norm(hidden.view(*tokens.shape, -1)[:, -1]))

    def _stock_angles(self, places: Tensor) -> list[Tensor]:
        return [x.repeat(1, 2) for x in self.cos_sin[places].to(self.caches.dtype).chunk(2, dim=1)]

    def _attend(self, q: Tensor, k_cache: Tensor, v_cache: Tensor, mask: Tensor) -> Tensor:
        """Gathers each sequence's pages, where a server's attention kernel would read them in place."""
        k, v = k_cache[self.slots].transpose(1, 2), v_cache[self.slots].transpose(1, 2)
        batch, kv_heads, _, head_dim = k.shape
        tokens = len(q) // batch
        # The query heads that share a KV head become so many more rows of it.
        rows = q.view(batch, tokens, kv_heads, -1, head_dim).transpose(1, 2).flatten(2, 3)
        out = torch.nn.functional.scaled_dot_product_attention(rows, k, v, mask)
        return out.unflatten(2, (tokens, -1)).transpose(1, 2).reshape(len(q), -1)
