"""The built-in ops. Each passes its arguments on in the order of its schema in ops.cpp."""

from numbers import Real
from typing import Any, Literal, TypeAlias

from ._torch import ask, ops

Tensor: TypeAlias = Any
"""A CUDA tensor of PyTorch, CuPy or any other DLPack producer."""

Arch: TypeAlias = str | int
"""Such as "sm_90", 90 or "9.0"."""

DType: TypeAlias = Any
"""PyTorch's, NumPy's, or a name such as "bf16"."""

Norm: TypeAlias = Literal["rms", "gemma", "none"]


def store_cache(
    k: Tensor,
    v: Tensor,
    k_cache: Tensor,
    v_cache: Tensor,
    indices: Tensor,
    *,
    row_bytes: int = 0,
    v_row_bytes: int = 0,
    num_split: int = 0,
    size_limit: int = 0,
    reserved_skip_index: int = -1,
    skip_negative: bool = False,
) -> None:
    """Sets `k_cache[indices[i]] = k[i]`, and the same for v, as raw bytes.

    Args:
        k, v: `[tokens, width]` or `[tokens, heads, dim]` of any dtype, with contiguous rows.
        k_cache, v_cache: The same, with a row for each slot.
        indices: int32 or int64 `[tokens]`. A slot out of range trips a device assert.
        row_bytes, v_row_bytes: If not 0, what the rows of k and of v must measure.
        num_split: 0, 1, 2 for rows that divide by 256 bytes, or 4 for 512. It changes nothing.
        size_limit: Slots lie below this. 0 stands for the caches' row count.
        reserved_skip_index: When 0 or more, rows aimed at this slot are not written.
        skip_negative: Rows aimed at negative slots are not written.
    """
    ops().store_cache(
        k, v, k_cache, v_cache, indices, size_limit, reserved_skip_index, skip_negative,
        row_bytes, v_row_bytes, num_split,
    )  # fmt: skip


def can_use_store_cache(size: int, v_row_bytes: int = 0, *, arch: Arch | None = None) -> bool:
    """Whether `store_cache` takes rows of `size` bytes. After a yes, no such call compiles."""
    return ask("can_use_store_cache", size, v_row_bytes, arch)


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
    *,
    num_kv_heads: int = 0,
    head_bytes: int = 0,
    size_limit: int = 0,
    reserved_skip_index: int = -1,
    skip_negative: bool = False,
) -> None:
    """Stores k, v, idx_k and perhaps idx_v in their caches at the same slots, in one launch.

    Rows of k and v hold `num_kv_heads` heads of `head_bytes`, and index rows hold one; 0 takes either from the shapes.
    The rest is as for `store_cache`.
    """
    ops().store_kv_index(
        k, v, k_cache, v_cache, idx_k, idx_k_cache, idx_v, idx_v_cache, indices,
        size_limit, reserved_skip_index, skip_negative, num_kv_heads, head_bytes,
    )  # fmt: skip


def can_use_store_kv_index(head_bytes: int, *, arch: Arch | None = None) -> bool:
    """Whether `store_kv_index` takes heads of this size."""
    return ask("can_use_store_kv_index", head_bytes, arch)


def fused_inplace_qknorm_rope(
    q: Tensor,
    k: Tensor,
    q_weight: Tensor,
    k_weight: Tensor,
    cos_sin_cache: Tensor,
    positions: Tensor,
    *,
    is_neox: bool,
    eps: float = 1e-6,
    head_dim: int = 0,
    rope_dim: int = 0,
    round_norm_before_rope: bool = False,
) -> None:
    """RMSNorm on each head of q and k, then RoPE on its first `rope_dim` elements, in place.

    Args:
        q, k: fp16 or bf16 `[tokens, heads, head_dim]`.
        cos_sin_cache: fp32 or q's dtype, `[positions, rope_dim]`: in each row the cosines, then the sines.
        head_dim, rope_dim: If not 0, what q and cos_sin_cache must have.
        round_norm_before_rope: Round each step to q's dtype, as separate ops in that dtype would.
    """
    ops().qknorm_rope(
        q, k, q_weight, k_weight, cos_sin_cache, positions, is_neox, eps, round_norm_before_rope, head_dim, rope_dim
    )


def can_use_fused_inplace_qknorm_rope(
    head_dim: int,
    rope_dim: int,
    is_neox: bool,
    dtype: DType,
    cache_dtype: DType = "fp32",
    round_norm_before_rope: bool = False,
    *,
    arch: Arch | None = None,
) -> bool:
    """Whether `fused_inplace_qknorm_rope` takes this layout. `cache_dtype` is that of cos_sin_cache."""
    return ask("can_use_qknorm_rope", head_dim, rope_dim, is_neox, dtype, cache_dtype, round_norm_before_rope, arch)


def _scale(scale: float | Tensor) -> tuple[Tensor | None, float | Real]:
    return (None, scale) if isinstance(scale, (float, int, Real)) else (scale, 1.0)


def fused_qknorm_rope_store(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    q_weight: Tensor | None,
    k_weight: Tensor | None,
    cos_sin_cache: Tensor,
    positions: Tensor,
    k_cache: Tensor,
    v_cache: Tensor,
    indices: Tensor,
    *,
    is_neox: bool,
    norm: Norm = "rms",
    eps: float = 1e-6,
    kv_dtype: DType | None = None,
    k_scale: float | Tensor = 1.0,
    v_scale: float | Tensor = 1.0,
    head_dim: int = 0,
    rope_dim: int = 0,
    size_limit: int = 0,
    reserved_skip_index: int = -1,
    skip_negative: bool = False,
) -> None:
    """`fused_inplace_qknorm_rope`, then `store_cache` of k and v, in one launch.

    Args:
        norm: "gemma" has a gain of `1 + weight`, and "none" takes no weights.
        kv_dtype: Defaults to the caches' dtype. Name it for fp8 that is held as uint8.
        k_scale, v_scale: What values are divided by on their way to fp8: a number, or one fp32 element on the device.
    """
    ops().qknorm_rope_store(
        q, k, v, q_weight, k_weight, cos_sin_cache, positions, k_cache, v_cache, indices, is_neox, norm, eps, kv_dtype,
        *_scale(k_scale), *_scale(v_scale), size_limit, reserved_skip_index, skip_negative, head_dim, rope_dim,
    )  # fmt: skip


def can_use_fused_qknorm_rope_store(
    head_dim: int,
    rope_dim: int,
    is_neox: bool,
    dtype: DType,
    kv_dtype: DType | None = None,
    norm: Norm = "rms",
    *,
    arch: Arch | None = None,
) -> bool:
    """Whether `fused_qknorm_rope_store` takes this layout. `kv_dtype` defaults to `dtype`."""
    return ask("can_use_qknorm_rope_store", head_dim, rope_dim, is_neox, dtype, kv_dtype, norm, arch)


def topk_transform_512(
    scores: Tensor,
    seq_lens: Tensor,
    page_tables: Tensor,
    out_page_indices: Tensor,
    page_size: int,
    out_raw_indices: Tensor | None = None,
    *,
    sorted: bool = False,  # noqa: A002
) -> None:
    """Selects exactly the k greatest of each row's first `seq_lens[row]` scores, for a k of 512 or 1024.

    Args:
        scores: fp32 `[rows, width]`.
        out_page_indices: int32 `[rows, k]`. Position p becomes
            `page_tables[row, p // page_size] * page_size + p % page_size`, and slots past the row's length get -1.
        out_raw_indices: int32 `[rows, k]`, for the same picks as positions.
        sorted: Ascending positions, rather than any order.
    """
    ops().topk_v1(scores, seq_lens, page_tables, out_page_indices, page_size, out_raw_indices, sorted)


def topk_transform_512_v2(
    scores: Tensor,
    seq_lens: Tensor,
    page_tables: Tensor,
    out_page_indices: Tensor,
    page_size: int,
    metadata: Tensor | None,
    out_raw_indices: Tensor | None = None,
    *,
    sorted: bool = False,  # noqa: A002
) -> None:
    """The same for any k up to 2048. `metadata`, from `plan_topk_v2`, steers speed alone: it may be stale or None."""
    ops().topk_v2(scores, seq_lens, page_tables, out_page_indices, page_size, out_raw_indices, sorted, metadata)


def plan_topk_v2(seq_lens: Tensor, static_threshold: int = 0, *, out: Tensor | None = None) -> Tensor:
    """The int32 `[rows + 1, 2]` plan for `topk_transform_512_v2`, in `out` or else in a new PyTorch tensor."""
    if out is None:
        if not hasattr(seq_lens, "new_empty"):
            raise TypeError(f"plan_topk_v2: seq_lens has type {type(seq_lens).__name__}, expected PyTorch's or an out")
        import torch

        out = seq_lens.new_empty((seq_lens.numel() + 1, 2), dtype=torch.int32)
    ops().plan_topk_v2(seq_lens, out, static_threshold)
    return out


def can_use_topk(topk: int, version: int = 2, *, arch: Arch | None = None) -> bool:
    """Whether this k suits `topk_transform_512` (version 1) or `topk_transform_512_v2`."""
    return ask("can_use_topk", topk, version, arch)
