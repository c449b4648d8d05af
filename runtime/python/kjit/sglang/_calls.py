"""SGLang 1.0.1's functions on kjit: its names, arguments and defaults.

Each takes `*more, **unknown` so that an argument of a later release is declined, never dropped.
"""

from collections.abc import Callable
from typing import Any

from .. import _ops
from .._ops import DType, Tensor

_MAX_TOPK_WIDTH = 1 << 24


class DeclinedError(Exception):
    """The call is SGLang's to serve. Nothing has been launched."""


def _decline_unknown(more: tuple[object, ...], unknown: dict[str, object]) -> None:
    if more or unknown:
        raise DeclinedError(f"unknown argument {next(iter(unknown)) if unknown else 'by position'}")


def _is_fp32(dtype: DType) -> bool:
    return str(dtype) in ("torch.float32", "fp32")


def store_cache(
    k: Tensor,
    v: Tensor,
    k_cache: Tensor,
    v_cache: Tensor,
    indices: Tensor,
    *more: object,
    row_bytes: int = 0,
    v_row_bytes: int = 0,
    num_split: int = 0,  # counts warps of SGLang's kernel, and never changes the result
    size_limit: int = 0,
    reserved_skip_index: int = 0,
    **unknown: object,
) -> None:
    _decline_unknown(more, unknown)
    _ops.store_cache(
        k, v, k_cache, v_cache, indices, row_bytes=row_bytes, v_row_bytes=v_row_bytes,
        size_limit=max(size_limit, 0), reserved_skip_index=reserved_skip_index,
    )  # fmt: skip


def can_use_store_cache(
    k_row_bytes: int, v_row_bytes: int = 0, num_threads: int = 0, *more: object, **unknown: object
) -> bool:
    _decline_unknown(more, unknown)
    return _ops.can_use_store_cache(k_row_bytes, v_row_bytes)


def store_kv_index(
    k: Tensor,
    v: Tensor,
    k_cache: Tensor,
    v_cache: Tensor,
    idx_k: Tensor,
    idx_k_cache: Tensor,
    idx_v: Tensor | None,
    idx_v_cache: Tensor | None,
    indices: Tensor,
    *more: object,
    num_kv_heads: int,
    head_bytes: int,
    **unknown: object,
) -> None:
    _decline_unknown(more, unknown)
    if k.dtype != k_cache.dtype:
        raise DeclinedError("the store converts to the caches' dtype")
    _ops.store_kv_index(
        k, v, k_cache, v_cache, idx_k, idx_k_cache, idx_v, idx_v_cache, indices,
        num_kv_heads=num_kv_heads, head_bytes=head_bytes,
    )  # fmt: skip


def _decline_rope_variants(cache_dtype: DType, round_norm_before_rope: bool, cache_has_full_width: bool) -> None:
    if cache_has_full_width:
        raise DeclinedError("cache_has_full_width is set")
    # SGLang then rotates in fp32, where kjit rounds each product. Its models count on matching their unfused path.
    if round_norm_before_rope and _is_fp32(cache_dtype):
        raise DeclinedError("round_norm_before_rope is set with an fp32 cos_sin_cache")


def fused_inplace_qknorm_rope(
    q: Tensor,
    k: Tensor,
    q_weight: Tensor,
    k_weight: Tensor,
    cos_sin_cache: Tensor,
    positions: Tensor,
    *more: object,
    is_neox: bool,
    eps: float = 1e-6,
    head_dim: int = 0,
    rope_dim: int = 0,
    round_norm_before_rope: bool = False,
    cache_has_full_width: bool = False,
    **unknown: object,
) -> None:
    _decline_unknown(more, unknown)
    _decline_rope_variants(cos_sin_cache.dtype, round_norm_before_rope, cache_has_full_width)
    _ops.fused_inplace_qknorm_rope(
        q, k, q_weight, k_weight, cos_sin_cache, positions, is_neox=is_neox, eps=eps,
        head_dim=head_dim, rope_dim=rope_dim, round_norm_before_rope=round_norm_before_rope,
    )  # fmt: skip


def can_use_fused_inplace_qknorm_rope(
    head_dim: int,
    rope_dim: int,
    is_neox: bool,
    dtype: DType,
    cache_dtype: DType = "fp32",
    round_norm_before_rope: bool = False,
    pack_kv: bool = False,
    cache_has_full_width: bool = False,
    *more: object,
    **unknown: object,
) -> bool:
    _decline_unknown(more, unknown)
    _decline_rope_variants(cache_dtype, round_norm_before_rope, cache_has_full_width)
    if pack_kv:
        raise DeclinedError("pack_kv is set")
    # SGLang's models also ask this before its out-of-place kernel, so a yes must not reach past that kernel's layouts.
    if head_dim not in (64, 128, 256) or rope_dim % (head_dim // (16 if is_neox else 32)) != 0:
        raise DeclinedError("SGLang's other RoPE kernels lack this layout")
    if not _is_fp32(cache_dtype) and cache_dtype != dtype:
        raise DeclinedError("cos_sin_cache is neither fp32 nor of q's dtype")
    return _ops.can_use_fused_inplace_qknorm_rope(
        head_dim, rope_dim, is_neox, dtype, cache_dtype, round_norm_before_rope
    )


def topk_transform_paged(
    scores: Tensor,
    seq_lens: Tensor,
    page_tables: Tensor,
    out_page_indices: Tensor,
    page_size: int,
    out_raw_indices: Tensor | None = None,
    *more: object,
    **unknown: object,
) -> None:
    _decline_unknown(more, unknown)
    # SGLang's v1 takes its k at run time, which here is v2.
    _ops.topk_transform_512_v2(scores, seq_lens, page_tables, out_page_indices, page_size, None, out_raw_indices)


def plan_topk_v2(
    seq_lens: Tensor, static_threshold: int = -1, *more: object, out: Tensor | None = None, **unknown: object
) -> Tensor:
    _decline_unknown(more, unknown)
    # Only the plans for SGLang's k-pool kernel are made in place, and that kernel trusts its plan.
    if out is not None:
        raise DeclinedError("out is given, as for the k-pool top-k")
    # The thresholds mean the same, except that SGLang chooses below 0 and kjit at 0 too.
    return _ops.plan_topk_v2(seq_lens, 0 if static_threshold < 0 else max(static_threshold, 1))


def topk_transform_paged_v2(
    scores: Tensor,
    seq_lens: Tensor,
    page_tables: Tensor | None,
    out_page_indices: Tensor,
    page_size: int,
    metadata: Tensor,
    out_raw_indices: Tensor | None = None,
    *more: object,
    deterministic: bool = False,  # kjit always gives ties to the lowest positions
    trigger_at_entry: bool = False,  # and always releases its dependents early
    **unknown: object,
) -> None:
    _decline_unknown(more, unknown)
    if page_tables is None:
        if out_raw_indices is not None:
            raise DeclinedError("out_raw_indices is given without page_tables")
        # Positions are wanted. The slots go to scratch, so the one page of each row may hold anything.
        out_raw_indices, out_page_indices = out_page_indices, out_page_indices.new_empty(out_page_indices.shape)
        page_tables, page_size = out_page_indices.new_empty((out_page_indices.shape[0], 1)), _MAX_TOPK_WIDTH
    _ops.topk_transform_512_v2(scores, seq_lens, page_tables, out_page_indices, page_size, metadata, out_raw_indices)


_OPS = "sglang.kernels.ops"
TOPK_MODULE = f"{_OPS}.attention.dsv4.topk"
ROPE_MODULE = f"{_OPS}.diffusion.rope.qknorm_rope_jit"

BY_MODULE: dict[str, tuple[Callable[..., Any], ...]] = {
    f"{_OPS}.kvcache.kvcache": (store_cache, can_use_store_cache),
    f"{_OPS}.kvcache.minimax_store_kv_index": (store_kv_index,),
    ROPE_MODULE: (fused_inplace_qknorm_rope, can_use_fused_inplace_qknorm_rope),
    TOPK_MODULE: (topk_transform_paged, plan_topk_v2, topk_transform_paged_v2),
}
