"""SGLang 1.0.1's KV store for multi-head latent attention, on kjit."""

from collections.abc import Iterator
from typing import Any

from torch.compiler import is_compiling

from .. import _ops
from .._ops import Tensor
from . import _specs
from ._hook import OPS, decline_unknown, hooks_of
from ._specs import Need


def _need(nope_bytes: int, rope_bytes: int) -> Need:
    return Need("store_mla", (("nope_bytes", nope_bytes), ("rope_bytes", rope_bytes)))


def can_use_set_mla_kv_buffer(nope_bytes: int, rope_bytes: int, *more: object, **unknown: object) -> bool:
    decline_unknown(more, unknown)
    if not _ops.can_use_store_mla(nope_bytes, rope_bytes):
        _specs.decline(_need(nope_bytes, rope_bytes))
    return True


def set_mla_kv_buffer(
    kv_buffer: Tensor,
    loc: Tensor,
    cache_k_nope: Tensor,
    cache_k_rope: Tensor,
    num_warps: int = 0,  # never changes the result
    *more: object,
    reserved_skip_index: int = 0,
    **unknown: object,
) -> None:
    decline_unknown(more, unknown)
    if is_compiling():
        can_use_set_mla_kv_buffer(*(part.shape[-1] * part.element_size() for part in (cache_k_nope, cache_k_rope)))
    _ops.store_mla(
        cache_k_nope, cache_k_rope, kv_buffer, loc,
        reserved_skip_index=reserved_skip_index, skip_negative=reserved_skip_index < 0,
    )  # fmt: skip


HOOKS = hooks_of(f"{OPS}.kvcache.set_mla_kv_buffer", set_mla_kv_buffer, can_use_set_mla_kv_buffer)


def needs(runner: Any) -> Iterator[Need]:
    """What a model is likely to call, since some attention backends store for themselves."""
    pool: Any = getattr(runner, "token_to_kv_pool", None)
    if not all(hasattr(pool, name) for name in ("kv_cache_dim", "qk_rope_head_dim", "dsa_kv_cache_store_fp8")):
        return
    size = pool.dtype.itemsize
    # V3.2's fp8 rows hold scales too, and keep their rotated part in bf16.
    rope_bytes = pool.qk_rope_head_dim * (2 if pool.dsa_kv_cache_store_fp8 else size)
    yield _need(pool.kv_cache_dim * size - rope_bytes, rope_bytes)
