"""SGLang 1.0.1's functions on kjit: its names, arguments, defaults and bits.

Each takes `*more, **unknown` so that an argument of a later release is declined, never dropped. A compiled
graph can't hand a call back, so while one is traced kjit's query is asked first.
"""

import functools
from types import SimpleNamespace
from typing import Any

import torch
from torch.compiler import is_compiling

from .. import _ops
from .._errors import UnsupportedError
from .._ops import DType, Tensor
from . import _specs
from ._hook import (
    OPS,
    REFUSALS,
    Arguments,
    DeclinedError,
    Function,
    Hook,
    Keywords,
    decline_unknown,
)

ONE_WARP_HEAD_DIMS = (64, 128, 256)
"""The heads that SGLang sums in one warp, which is the order that kjit follows."""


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
    decline_unknown(more, unknown)
    if is_compiling():
        can_use_store_cache(k.shape[-1] * k.element_size(), v.shape[-1] * v.element_size())
    _ops.store_cache(
        k, v, k_cache, v_cache, indices, row_bytes=row_bytes, v_row_bytes=v_row_bytes,
        size_limit=max(size_limit, 0), reserved_skip_index=reserved_skip_index,
    )  # fmt: skip


def can_use_store_cache(
    k_row_bytes: int, v_row_bytes: int = 0, num_threads: int = 0, *more: object, **unknown: object
) -> bool:
    decline_unknown(more, unknown)
    if not _ops.can_use_store_cache(k_row_bytes, v_row_bytes):
        _specs.decline(_specs.store_cache(k_row_bytes, v_row_bytes))
    return True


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
    decline_unknown(more, unknown)
    if k.dtype != k_cache.dtype:
        raise DeclinedError("the store converts to the caches' dtype")
    if is_compiling() and not _ops.can_use_store_kv_index(head_bytes):
        _specs.decline(_specs.store_kv_index(head_bytes))
    _ops.store_kv_index(
        k, v, k_cache, v_cache, idx_k, idx_k_cache, idx_v, idx_v_cache, indices,
        num_kv_heads=num_kv_heads, head_bytes=head_bytes,
    )  # fmt: skip


def can_use_fused_inplace_qknorm(head_dim: int, dtype: DType, *more: object, **unknown: object) -> bool:
    decline_unknown(more, unknown)
    if head_dim not in ONE_WARP_HEAD_DIMS:
        raise DeclinedError(f"head_dim is {head_dim}")
    if not _ops.can_use_qknorm(head_dim, dtype, "rms", "sglang"):
        _specs.decline(_specs.qknorm(head_dim, dtype))
    return True


def _qknorm(q: Tensor, k: Tensor, q_weight: Tensor, k_weight: Tensor, eps: float, /) -> None:
    _ops.qknorm(q, k, q_weight, k_weight, eps=eps, arithmetic="sglang")


class QknormHook(Hook):
    """Stands in for the compiled module behind `fused_inplace_qknorm`.

    The function itself is out of reach: SGLang's layers register it as a custom op while they are imported, which
    keeps the original if the hook comes later, and fails on the hook's signature if it comes sooner.
    """

    def __init__(self) -> None:
        super().__init__(f"{OPS}.layernorm.norm:_jit_qknorm_module", _qknorm, "fused_inplace_qknorm")

    def __call__(self, original: Function, /, *args: Any, **kwargs: Any) -> Any:
        try:
            can_use_fused_inplace_qknorm(*args, **kwargs)
        except REFUSALS as refusal:
            self.note_refusal(refusal)
        else:
            load = functools.partial(original, *args, **kwargs)
            return SimpleNamespace(qknorm=functools.partial(super().__call__, load))
        return original(*args, **kwargs)

    def hand_back(self, original: Function, args: Arguments, kwargs: Keywords) -> Any:
        return original().qknorm(*args, **kwargs)


def _decline_other_width(name: str, rope_dim: int, x: Tensor) -> None:
    if rope_dim and x.shape[-1] != rope_dim:
        raise DeclinedError(f"{name} is {x.shape[-1]} wide, and rope_dim is {rope_dim}")


def _common_dtype(q: Tensor, k: Tensor) -> DType:
    if q.dtype != k.dtype:
        raise DeclinedError("q and k differ in dtype")
    return q.dtype


def apply_rope_inplace(
    q: Tensor,
    k: Tensor,
    cos_sin_cache: Tensor,
    positions: Tensor,
    *more: object,
    is_neox: bool,
    rope_dim: int = 0,
    **unknown: object,
) -> None:
    decline_unknown(more, unknown)
    _decline_other_width("cos_sin_cache", rope_dim, cos_sin_cache)
    if is_compiling():
        layout = cos_sin_cache.shape[-1], is_neox, _common_dtype(q, k)
        if not _ops.can_use_rope(*layout):
            _specs.decline(_specs.rope(*layout))
    _ops.rope(q, k, cos_sin_cache, positions, is_neox=is_neox)


def apply_rope_inplace_with_kvcache(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    k_cache: Tensor,
    v_cache: Tensor,
    cos_sin_cache: Tensor,
    positions: Tensor,
    out_loc: Tensor,
    *more: object,
    is_neox: bool,
    rope_dim: int = 0,
    **unknown: object,
) -> None:
    decline_unknown(more, unknown)
    _decline_other_width("cos_sin_cache", rope_dim, cos_sin_cache)
    if is_compiling():
        layout = q.shape[-1], cos_sin_cache.shape[-1], is_neox, _common_dtype(q, k), k_cache.dtype
        if not _ops.can_use_fused_qknorm_rope_store(*layout, "none", "sglang"):
            _specs.decline(_specs.qknorm_rope_store(*layout, "none"))
    _ops.fused_qknorm_rope_store(
        q, k, v.view_as(k), None, None, cos_sin_cache, positions, k_cache, v_cache, out_loc,
        is_neox=is_neox, norm="none", arithmetic="sglang",
    )  # fmt: skip


def run_activation(
    op_name: str,
    input: Tensor,  # noqa: A002
    out: Tensor | None,
    expert_ids: Tensor | None = None,
    expert_step: int = 1,
    *more: object,
    sorted_token_ids: Tensor | None = None,
    num_tokens_post_padded: Tensor | None = None,
    num_valid_tokens: int = 0,
    **unknown: object,
) -> Tensor:
    decline_unknown(more, unknown)
    if is_compiling() and expert_ids is None and not _ops.can_use_act_and_mul(input.dtype):
        _specs.decline(_specs.act_and_mul(input.dtype))
    if is_compiling() and expert_ids is not None and not _ops.can_use_moe_act_and_mul(input.dtype):
        _specs.decline(_specs.moe_act_and_mul(input.dtype))
    activation: Any = op_name
    if input.ndim == 2 and expert_ids is None:
        return _ops.act_and_mul(input, out, activation=activation, arithmetic="sglang")
    width = input.shape[-1] // 2
    if out is None:
        out = input.new_empty((*input.shape[:-1], width))
    rows = (input, out) if input.ndim == 2 else (input.view(-1, 2 * width), out.view(-1, width))
    if expert_ids is None:  # the other arguments only count with it
        _ops.act_and_mul(*rows, activation=activation, arithmetic="sglang")
    else:
        _ops.moe_act_and_mul(
            *rows, expert_ids, activation=activation, arithmetic="sglang", rows_per_id=expert_step,
            sorted=sorted_token_ids, total=num_tokens_post_padded, assignments=num_valid_tokens,
        )  # fmt: skip
    return out


def argmax(
    logits: Tensor,
    out: Tensor | None = None,
    workspace: Tensor | None = None,  # scratch for SGLang's kernel
    index_dtype: DType = torch.int32,
    *more: object,
    **unknown: object,
) -> Tensor:
    decline_unknown(more, unknown)
    if is_compiling() and not _ops.can_use_argmax(logits.dtype):
        _specs.decline(_specs.argmax(logits.dtype))
    return _ops.argmax(logits, logits.new_empty(logits.shape[:1], dtype=index_dtype) if out is None else out)


def clamp_position_cuda(seq_lens: Tensor, *more: object, **unknown: object) -> Tensor:
    decline_unknown(more, unknown)
    if is_compiling() and not _ops.can_use_clamp_position():
        _specs.decline(_specs.CLAMP_POSITION)
    return _ops.clamp_position(seq_lens, seq_lens.new_empty(seq_lens.shape))


def small_field_copy_available(*more: object, **unknown: object) -> bool:
    decline_unknown(more, unknown)
    if not _ops.can_use_copy_fields():
        _specs.decline(_specs.COPY_FIELDS)
    return True


def small_field_copy(anchor: Tensor, desc: Tensor, *more: object, **unknown: object) -> bool:
    decline_unknown(more, unknown)
    try:
        _ops.copy_fields(anchor, desc)
    except UnsupportedError:  # fields overlap, and SGLang's caller copies them one by one
        return False
    return True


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
    decline_unknown(more, unknown)
    if cache_has_full_width:
        raise DeclinedError("cache_has_full_width is set")
    if is_compiling():
        layout = q.shape[-1], cos_sin_cache.shape[-1], is_neox, q.dtype, cos_sin_cache.dtype, round_norm_before_rope
        can_use_fused_inplace_qknorm_rope(*layout)
    _ops.fused_inplace_qknorm_rope(
        q, k, q_weight, k_weight, cos_sin_cache, positions, is_neox=is_neox, eps=eps,
        head_dim=head_dim, rope_dim=rope_dim, round_norm_before_rope=round_norm_before_rope, arithmetic="sglang",
    )  # fmt: skip


def can_use_fused_inplace_qknorm_rope(
    head_dim: int,
    rope_dim: int,
    is_neox: bool,
    dtype: DType,
    cache_dtype: DType = torch.float32,
    round_norm_before_rope: bool = False,
    pack_kv: bool = False,
    cache_has_full_width: bool = False,
    *more: object,
    **unknown: object,
) -> bool:
    decline_unknown(more, unknown)
    if pack_kv or cache_has_full_width:
        raise DeclinedError(f"{'pack_kv' if pack_kv else 'cache_has_full_width'} is set")
    # SGLang's models also ask this before its out-of-place kernel, so a yes must not reach past that kernel's layouts.
    if head_dim not in ONE_WARP_HEAD_DIMS or rope_dim % (head_dim // (16 if is_neox else 32)) != 0:
        raise DeclinedError("SGLang's other RoPE kernels lack this layout")
    layout = head_dim, rope_dim, is_neox, dtype, cache_dtype, round_norm_before_rope
    if not _ops.can_use_fused_inplace_qknorm_rope(*layout, "sglang"):
        _specs.decline(_specs.qknorm_rope(*layout))
    return True
