"""The built-in ops. Written by tools/generate from the declarations in runtime/ops."""
# ruff: noqa: A001, A002, E501

from typing import Any, Literal, TypeAlias

from ._torch import ask, check_can_allocate, ops, split_scale, torch_dtype

__all__ = [
    "act_and_mul",
    "argmax",
    "can_use_act_and_mul",
    "can_use_argmax",
    "can_use_fused_inplace_qknorm_rope",
    "can_use_fused_qknorm_rope_store",
    "can_use_moe_act_and_mul",
    "can_use_moe_align",
    "can_use_moe_route",
    "can_use_qknorm",
    "can_use_quantize_fp8",
    "can_use_rmsnorm",
    "can_use_rmsnorm_fp8",
    "can_use_rope",
    "can_use_silu_and_mul_fp8",
    "can_use_store_cache",
    "can_use_store_kv_index",
    "can_use_store_mla",
    "can_use_topk",
    "can_use_topk_select",
    "fused_inplace_qknorm_rope",
    "fused_qknorm_rope_store",
    "moe_act_and_mul",
    "moe_align",
    "moe_route",
    "plan_topk_v2",
    "qknorm",
    "quantize_fp8",
    "rmsnorm",
    "rmsnorm_fp8",
    "rope",
    "silu_and_mul_fp8",
    "store_cache",
    "store_kv_index",
    "store_mla",
    "topk_select",
    "topk_transform_512",
    "topk_transform_512_v2",
]

SCHEMAS = (
    "store_cache(Tensor? k, Tensor v, Tensor(a!)? k_cache, Tensor(b!) v_cache, Tensor indices, SymInt size_limit=0, SymInt reserved_skip_index=-1, bool skip_negative=False, SymInt row_bytes=0, SymInt v_row_bytes=0, SymInt num_split=0) -> ()",
    "store_kv_index(Tensor? k, Tensor v, Tensor(a!)? k_cache, Tensor(b!) v_cache, Tensor idx_k, Tensor(c!) idx_k_cache, Tensor? idx_v, Tensor(d!)? idx_v_cache, Tensor indices, SymInt size_limit=0, SymInt reserved_skip_index=-1, bool skip_negative=False, SymInt num_kv_heads=0, SymInt head_bytes=0) -> ()",
    "store_mla(Tensor k_nope, Tensor k_rope, Tensor(a!) cache, Tensor indices, SymInt size_limit=0, SymInt reserved_skip_index=-1, bool skip_negative=False) -> ()",
    'qknorm(Tensor(a!) q, Tensor(b!)? k, Tensor q_weight, Tensor? k_weight, str norm="rms", float eps=1e-06, str arithmetic="kjit") -> ()',
    "rope(Tensor(a!) q, Tensor(b!)? k, Tensor cos_sin_cache, Tensor positions, bool is_neox) -> ()",
    'qknorm_rope(Tensor(a!) q, Tensor(b!)? k, Tensor q_weight, Tensor? k_weight, Tensor cos_sin_cache, Tensor positions, bool is_neox, float eps=1e-06, bool round_norm_before_rope=False, SymInt head_dim=0, SymInt rope_dim=0, str arithmetic="kjit") -> ()',
    'qknorm_rope_store(Tensor(a!) q, Tensor(b!)? k, Tensor? v, Tensor? q_weight, Tensor? k_weight, Tensor cos_sin_cache, Tensor positions, Tensor(c!)? k_cache, Tensor(d!)? v_cache, Tensor? indices, bool is_neox, str norm, float eps, ScalarType? kv_dtype, Tensor? k_scale, float k_scale_number, Tensor? v_scale, float v_scale_number=1.0, SymInt size_limit=0, SymInt reserved_skip_index=-1, bool skip_negative=False, SymInt head_dim=0, SymInt rope_dim=0, str arithmetic="kjit") -> ()',
    "topk_v1(Tensor scores, Tensor seq_lens, Tensor page_tables, Tensor(a!) out_page_indices, SymInt page_size, Tensor(b!)? out_raw_indices, bool sorted=False, bool trigger_at_exit=False) -> ()",
    "topk_v2(Tensor scores, Tensor seq_lens, Tensor page_tables, Tensor(a!) out_page_indices, SymInt page_size, Tensor(b!)? out_raw_indices, bool sorted, Tensor? plan, bool trigger_at_exit=False) -> ()",
    "plan_topk_v2(Tensor seq_lens, Tensor(a!) plan, SymInt static_threshold=0) -> ()",
    "topk_select(Tensor scores, Tensor seq_lens, Tensor(a!) out_indices, Tensor? row_starts, Tensor? out_offsets, Tensor? page_tables, Tensor? row_to_table, Tensor(b!)? out_raw_indices, SymInt page_size=0, bool sorted=False, bool trigger_at_exit=False) -> ()",
    'act_and_mul(Tensor x, Tensor(a!) out, str activation="silu", str arithmetic="kjit") -> ()',
    'rmsnorm(Tensor x, Tensor weight, Tensor(a!) out, Tensor(b!)? residual, str norm="rms", float eps=1e-06) -> ()',
    'quantize_fp8(Tensor x, Tensor(a!) q, Tensor(b!) scales, Tensor? row_counts, Tensor? sorted, SymInt assignments=0, bool power_of_two=False, str nan_as="nan") -> ()',
    'silu_and_mul_fp8(Tensor x, Tensor(a!) q, Tensor(b!) scales, Tensor? row_counts, Tensor? sorted, SymInt assignments=0, bool power_of_two=False, str nan_as="nan", bool round_activation=False) -> ()',
    'rmsnorm_fp8(Tensor x, Tensor weight, Tensor(a!) q, Tensor(b!) scales, Tensor(c!)? residual, Tensor(d!)? out, str norm="rms", float eps=1e-06, bool power_of_two=False, str nan_as="nan") -> ()',
    "argmax(Tensor logits, Tensor(a!) out) -> ()",
    "moe_route(Tensor logits, Tensor(a!) weights, Tensor(b!) ids, SymInt k, str scoring, Tensor? bias, SymInt groups, SymInt kept_groups, bool renormalize, float eps, float scale, SymInt shared_experts, float shared_weight, Tensor? valid_tokens) -> ()",
    "moe_align(Tensor ids, Tensor(a!) sorted, Tensor(b!) block_experts, Tensor(c!) total, SymInt experts, SymInt block_size, bool drop_unassigned=False) -> ()",
    "moe_act_and_mul(Tensor x, Tensor(a!) out, Tensor expert_ids, str activation, str arithmetic, SymInt rows_per_id, Tensor? sorted, Tensor? total, SymInt assignments=0) -> ()",
    "clamp_position(Tensor seq_lens, Tensor(a!) out) -> ()",
    "copy_fields(Tensor anchor, Tensor descriptor) -> ()",
)

Tensor: TypeAlias = Any
"""A CUDA tensor of PyTorch, CuPy or any other DLPack producer."""

Arch: TypeAlias = str | int
"""Such as "sm_90", 90 or "9.0"."""

DType: TypeAlias = Any
"""PyTorch's, NumPy's, or a name such as "bf16"."""


def store_cache(
    k: Tensor | None,
    v: Tensor,
    k_cache: Tensor | None,
    v_cache: Tensor,
    indices: Tensor,
    *,
    size_limit: int = 0,
    reserved_skip_index: int = -1,
    skip_negative: bool = False,
    row_bytes: int = 0,
    v_row_bytes: int = 0,
    num_split: int = 0,
) -> None:
    """Sets `k_cache[indices[i]] = k[i]`, and the same for v, as raw bytes.

    Args:
        k: `[tokens, width]` or `[tokens, heads, dim]` of any dtype, with contiguous rows.
        k_cache: A row for each slot, or paged as `[blocks, block_size, heads, dim]` at any strides.
        indices: int32 or int64: the slots of the first tokens. One out of range trips a device assert.
        size_limit: Slots lie below this. 0 stands for the caches' slot count.
        reserved_skip_index: When 0 or more, rows aimed at this slot are not written.
        skip_negative: Rows aimed at negative slots are not written.
        row_bytes: If not 0, what k's rows must measure.
        v_row_bytes: Likewise for v.
        num_split: 0, 1, 2 for rows that divide by 256 bytes, or 4 for 512. It changes nothing.
    """
    ops().store_cache(
        k,
        v,
        k_cache,
        v_cache,
        indices,
        size_limit,
        reserved_skip_index,
        skip_negative,
        row_bytes,
        v_row_bytes,
        num_split,
    )


def can_use_store_cache(size: int, v_row_bytes: int = 0, *, arch: Arch | None = None) -> bool:
    """Whether `store_cache` takes rows of these sizes.

    Args:
        v_row_bytes: 0 stands for the size of k's rows.
    """
    return ask("can_use_store_cache", size, v_row_bytes, arch)


def store_kv_index(
    k: Tensor | None,
    v: Tensor,
    k_cache: Tensor | None,
    v_cache: Tensor,
    idx_k: Tensor,
    idx_k_cache: Tensor,
    idx_v: Tensor | None,
    idx_v_cache: Tensor | None,
    indices: Tensor,
    *,
    size_limit: int = 0,
    reserved_skip_index: int = -1,
    skip_negative: bool = False,
    num_kv_heads: int = 0,
    head_bytes: int = 0,
) -> None:
    """Stores k, v, idx_k and perhaps idx_v in their caches at the same slots, as `store_cache` would.

    Args:
        idx_k: One head for each token.
        idx_v_cache: Unused without idx_v.
        size_limit: Slots lie below this. 0 stands for the caches' slot count.
        reserved_skip_index: When 0 or more, rows aimed at this slot are not written.
        skip_negative: Rows aimed at negative slots are not written.
        num_kv_heads: If not 0, what k's rows must hold.
        head_bytes: If not 0, what idx_k's rows must measure.
    """
    ops().store_kv_index(
        k,
        v,
        k_cache,
        v_cache,
        idx_k,
        idx_k_cache,
        idx_v,
        idx_v_cache,
        indices,
        size_limit,
        reserved_skip_index,
        skip_negative,
        num_kv_heads,
        head_bytes,
    )


def can_use_store_kv_index(head_bytes: int, *, arch: Arch | None = None) -> bool:
    """Whether `store_kv_index` takes heads of this size."""
    return ask("can_use_store_kv_index", head_bytes, arch)


def store_mla(
    k_nope: Tensor,
    k_rope: Tensor,
    cache: Tensor,
    indices: Tensor,
    *,
    size_limit: int = 0,
    reserved_skip_index: int = -1,
    skip_negative: bool = False,
) -> None:
    """Sets `cache[indices[i]]` to `k_nope[i]` followed by `k_rope[i]`, as raw bytes.

    Args:
        k_nope: `[tokens, width]` or `[tokens, 1, width]` of any dtype.
        cache: As for `store_cache`, with one head as wide as both parts.
        indices: int32 or int64: the slots of the first tokens. One out of range trips a device assert.
        size_limit: Slots lie below this. 0 stands for the caches' slot count.
        reserved_skip_index: When 0 or more, rows aimed at this slot are not written.
        skip_negative: Rows aimed at negative slots are not written.
    """
    ops().store_mla(k_nope, k_rope, cache, indices, size_limit, reserved_skip_index, skip_negative)


def can_use_store_mla(nope_bytes: int, rope_bytes: int, *, arch: Arch | None = None) -> bool:
    """Whether `store_mla` takes parts of these sizes."""
    return ask("can_use_store_mla", nope_bytes, rope_bytes, arch)


def qknorm(
    q: Tensor,
    k: Tensor | None,
    q_weight: Tensor,
    k_weight: Tensor | None,
    *,
    norm: Literal["rms", "gemma", "none"] = "rms",
    eps: float = 1e-06,
    arithmetic: Literal["kjit", "sglang"] = "kjit",
) -> None:
    """RMSNorm on each head of q and k, in place.

    Args:
        q: fp16 or bf16 `[tokens, heads, head_dim]`.
        norm: "gemma" has a gain of `1 + weight`. It can't be "none".
        arithmetic: "sglang" gives the bits of SGLang's kernels.
    """
    ops().qknorm(q, k, q_weight, k_weight, norm, eps, arithmetic)


def can_use_qknorm(
    head_dim: int,
    dtype: DType = "bf16",
    norm: Literal["rms", "gemma", "none"] = "rms",
    arithmetic: Literal["kjit", "sglang"] = "kjit",
    *,
    arch: Arch | None = None,
) -> bool:
    """Whether `qknorm` takes this layout."""
    return ask("can_use_qknorm", head_dim, dtype, norm, arithmetic, arch)


def rope(q: Tensor, k: Tensor | None, cos_sin_cache: Tensor, positions: Tensor, *, is_neox: bool) -> None:
    """RoPE on the first `rope_dim` elements of each head of q and k, in place.

    Args:
        q: fp16 or bf16 `[tokens, heads, head_dim]`.
        cos_sin_cache: fp32 or q's dtype, `[positions, rope_dim]`: cosines, then sines.
    """
    ops().rope(q, k, cos_sin_cache, positions, is_neox)


def can_use_rope(
    rope_dim: int, is_neox: bool = True, dtype: DType = "bf16", cache_dtype: DType = "fp32", *, arch: Arch | None = None
) -> bool:
    """Whether `rope` takes this layout.

    Args:
        cache_dtype: That of cos_sin_cache.
    """
    return ask("can_use_rope", rope_dim, is_neox, dtype, cache_dtype, arch)


def fused_inplace_qknorm_rope(
    q: Tensor,
    k: Tensor | None,
    q_weight: Tensor,
    k_weight: Tensor | None,
    cos_sin_cache: Tensor,
    positions: Tensor,
    *,
    is_neox: bool,
    eps: float = 1e-06,
    round_norm_before_rope: bool = False,
    head_dim: int = 0,
    rope_dim: int = 0,
    arithmetic: Literal["kjit", "sglang"] = "kjit",
) -> None:
    """RMSNorm on each head of q and k, then RoPE on its first `rope_dim` elements, in place.

    Args:
        q: fp16 or bf16 `[tokens, heads, head_dim]`.
        cos_sin_cache: fp32 or q's dtype, `[positions, rope_dim]`: cosines, then sines.
        round_norm_before_rope: Round each step to q's dtype, as separate ops would.
        head_dim: If not 0, what q must have.
        rope_dim: If not 0, what cos_sin_cache must have.
        arithmetic: "sglang" gives the bits of SGLang's kernels.
    """
    ops().qknorm_rope(
        q,
        k,
        q_weight,
        k_weight,
        cos_sin_cache,
        positions,
        is_neox,
        eps,
        round_norm_before_rope,
        head_dim,
        rope_dim,
        arithmetic,
    )


def can_use_fused_inplace_qknorm_rope(
    head_dim: int,
    rope_dim: int,
    is_neox: bool,
    dtype: DType,
    cache_dtype: DType = "fp32",
    round_norm_before_rope: bool = False,
    arithmetic: Literal["kjit", "sglang"] = "kjit",
    *,
    arch: Arch | None = None,
) -> bool:
    """Whether `fused_inplace_qknorm_rope` takes this layout.

    Args:
        cache_dtype: That of cos_sin_cache.
    """
    return ask(
        "can_use_qknorm_rope", head_dim, rope_dim, is_neox, dtype, cache_dtype, round_norm_before_rope, arithmetic, arch
    )


def fused_qknorm_rope_store(
    q: Tensor,
    k: Tensor | None,
    v: Tensor | None,
    q_weight: Tensor | None,
    k_weight: Tensor | None,
    cos_sin_cache: Tensor,
    positions: Tensor,
    k_cache: Tensor | None,
    v_cache: Tensor | None,
    indices: Tensor | None,
    *,
    is_neox: bool,
    norm: Literal["rms", "gemma", "none"] = "rms",
    eps: float = 1e-06,
    kv_dtype: DType | None = None,
    k_scale: float | Tensor = 1.0,
    v_scale: float | Tensor = 1.0,
    size_limit: int = 0,
    reserved_skip_index: int = -1,
    skip_negative: bool = False,
    head_dim: int = 0,
    rope_dim: int = 0,
    arithmetic: Literal["kjit", "sglang"] = "kjit",
) -> None:
    """`fused_inplace_qknorm_rope`, then `store_cache` of k and v, in one launch.

    Args:
        norm: "gemma" has a gain of `1 + weight`, and "none" takes no weights.
        kv_dtype: Defaults to the caches' dtype. Name it for fp8 that is held as uint8.
        k_scale: Divides k on its way to fp8: a number, or one fp32 element on the device.
        size_limit: Slots lie below this. 0 stands for the caches' slot count.
        reserved_skip_index: When 0 or more, rows aimed at this slot are not written.
        skip_negative: Rows aimed at negative slots are not written.
        arithmetic: "sglang" gives the bits of SGLang's kernels.
    """
    ops().qknorm_rope_store(
        q,
        k,
        v,
        q_weight,
        k_weight,
        cos_sin_cache,
        positions,
        k_cache,
        v_cache,
        indices,
        is_neox,
        norm,
        eps,
        kv_dtype,
        None if type(k_scale) is float else split_scale(k_scale)[0],
        k_scale if type(k_scale) is float else split_scale(k_scale)[1],
        None if type(v_scale) is float else split_scale(v_scale)[0],
        v_scale if type(v_scale) is float else split_scale(v_scale)[1],
        size_limit,
        reserved_skip_index,
        skip_negative,
        head_dim,
        rope_dim,
        arithmetic,
    )


def can_use_fused_qknorm_rope_store(
    head_dim: int,
    rope_dim: int,
    is_neox: bool,
    dtype: DType,
    kv_dtype: DType | None = None,
    norm: Literal["rms", "gemma", "none"] = "rms",
    arithmetic: Literal["kjit", "sglang"] = "kjit",
    *,
    arch: Arch | None = None,
) -> bool:
    """Whether `fused_qknorm_rope_store` takes this layout.

    Args:
        kv_dtype: Defaults to `dtype`.
    """
    return ask("can_use_qknorm_rope_store", head_dim, rope_dim, is_neox, dtype, kv_dtype, norm, arithmetic, arch)


def topk_transform_512(
    scores: Tensor,
    seq_lens: Tensor,
    page_tables: Tensor,
    out_page_indices: Tensor,
    page_size: int,
    out_raw_indices: Tensor | None = None,
    *,
    sorted: bool = False,
    trigger_at_exit: bool = False,
) -> None:
    """Selects exactly the k greatest of each row's first `seq_lens[row]` scores, for a k of 512 or 1024.

    Args:
        scores: fp32 `[rows, width]`.
        page_tables: Position p becomes `page_tables[row, p / page_size] * page_size + p % page_size`.
        out_page_indices: int32 `[rows, k]`. Places past the row's length get -1.
        out_raw_indices: int32 `[rows, k]`, for the same picks as positions.
        sorted: Ascending positions, rather than any order.
        trigger_at_exit: With PDL, the next kernel starts only as this one ends.
    """
    ops().topk_v1(scores, seq_lens, page_tables, out_page_indices, page_size, out_raw_indices, sorted, trigger_at_exit)


def topk_transform_512_v2(
    scores: Tensor,
    seq_lens: Tensor,
    page_tables: Tensor,
    out_page_indices: Tensor,
    page_size: int,
    metadata: Tensor | None,
    out_raw_indices: Tensor | None = None,
    *,
    sorted: bool = False,
    trigger_at_exit: bool = False,
) -> None:
    """As `topk_transform_512`, for any k up to 2048.

    Args:
        scores: fp32 `[rows, width]`.
        page_tables: Position p becomes `page_tables[row, p / page_size] * page_size + p % page_size`.
        out_page_indices: int32 `[rows, k]`. Places past the row's length get -1.
        out_raw_indices: int32 `[rows, k]`, for the same picks as positions.
        sorted: Ascending positions, rather than any order.
        metadata: From `plan_topk_v2`. It steers speed alone, so it may be stale.
        trigger_at_exit: With PDL, the next kernel starts only as this one ends.
    """
    ops().topk_v2(
        scores, seq_lens, page_tables, out_page_indices, page_size, out_raw_indices, sorted, metadata, trigger_at_exit
    )


def plan_topk_v2(seq_lens: Tensor, static_threshold: int = 0, *, out: Tensor | None = None) -> Tensor:
    """Lists the rows that are longer than a threshold, for `topk_transform_512_v2`.

    Args:
        out: int32 `[rows + 1, 2]`.
        static_threshold: If it is not positive, kjit chooses.
    """
    if out is None:
        check_can_allocate("plan_topk_v2: seq_lens", seq_lens)
        out = seq_lens.new_empty((seq_lens.numel() + 1, 2), dtype=torch_dtype("int32"))
    ops().plan_topk_v2(seq_lens, out, static_threshold)
    return out


def topk_select(
    scores: Tensor,
    seq_lens: Tensor,
    out_indices: Tensor,
    *,
    row_starts: Tensor | None = None,
    out_offsets: Tensor | None = None,
    page_tables: Tensor | None = None,
    row_to_table: Tensor | None = None,
    out_raw_indices: Tensor | None = None,
    page_size: int = 0,
    sorted: bool = False,
    trigger_at_exit: bool = False,
) -> None:
    """Selects exactly the k greatest in a window of each row, for any k up to 4096.

    Args:
        scores: fp32 or bf16 `[rows, width]`. It is only read.
        seq_lens: Each window's length.
        out_indices: int32 `[rows, k]`. Places past the window's length get -1.
        row_starts: Each window's first column, from which its positions count.
        out_offsets: Position p becomes `p + out_offsets[row]`.
        page_tables: Position p becomes `table[p / page_size] * page_size + p % page_size`.
        row_to_table: Each row's table, if not that of its own number.
        out_raw_indices: int32 `[rows, k]`, for the same picks as positions.
        sorted: Ascending positions, rather than any order.
        trigger_at_exit: With PDL, the next kernel starts only as this one ends.
    """
    ops().topk_select(
        scores,
        seq_lens,
        out_indices,
        row_starts,
        out_offsets,
        page_tables,
        row_to_table,
        out_raw_indices,
        page_size,
        sorted,
        trigger_at_exit,
    )


def can_use_topk(topk: int, version: int = 2, *, arch: Arch | None = None) -> bool:
    """Whether this k suits `topk_transform_512` (version 1) or `topk_transform_512_v2`."""
    return ask("can_use_topk", topk, version, arch)


def can_use_topk_select(topk: int, dtype: DType = "fp32", *, arch: Arch | None = None) -> bool:
    """Whether `topk_select` takes this k and dtype."""
    return ask("can_use_topk_select", topk, dtype, arch)


def act_and_mul(
    x: Tensor,
    out: Tensor | None = None,
    *,
    activation: Literal["silu", "gelu", "gelu_tanh"] = "silu",
    arithmetic: Literal["kjit", "sglang"] = "kjit",
) -> Tensor:
    """Sets `out = activation(gate) * up`, where gate and up are the two halves of a row of x.

    Args:
        x: fp16 or bf16 `[tokens, 2 * width]`.
        out: `[tokens, width]`. It may be either half of x.
        arithmetic: "sglang" gives the bits of SGLang's kernels.
    """
    if out is None:
        check_can_allocate("act_and_mul: x", x)
        out = x.new_empty((*x.shape[:-1], x.shape[-1] // 2))
    ops().act_and_mul(x, out, activation, arithmetic)
    return out


def can_use_act_and_mul(dtype: DType = "bf16", *, arch: Arch | None = None) -> bool:
    """Whether `act_and_mul` takes this dtype."""
    return ask("can_use_act_and_mul", dtype, arch)


def rmsnorm(
    x: Tensor,
    weight: Tensor,
    out: Tensor | None = None,
    *,
    residual: Tensor | None = None,
    norm: Literal["rms", "gemma", "none"] = "rms",
    eps: float = 1e-06,
) -> Tensor:
    """Sets `out = x * rsqrt(mean(x * x) + eps) * weight`, over the last dimension.

    Args:
        x: fp16 or bf16, `[rows, width]` or `[tokens, heads, width]`.
        out: Shaped like x. It may be x.
        residual: If given, x is added to it in place, and the sum is normalized.
        norm: "gemma" has a gain of `1 + weight`. It can't be "none".
    """
    if out is None:
        check_can_allocate("rmsnorm: x", x)
        out = x.new_empty(x.shape)
    ops().rmsnorm(x, weight, out, residual, norm, eps)
    return out


def can_use_rmsnorm(dtype: DType = "bf16", *, arch: Arch | None = None) -> bool:
    """Whether `rmsnorm` takes this dtype."""
    return ask("can_use_rmsnorm", dtype, arch)


def quantize_fp8(
    x: Tensor,
    q: Tensor | None = None,
    scales: Tensor | None = None,
    *,
    row_counts: Tensor | None = None,
    sorted: Tensor | None = None,
    assignments: int = 0,
    power_of_two: bool = False,
    nan_as: Literal["nan", "max", "min"] = "nan",
) -> tuple[Tensor, Tensor]:
    """Gives each group of a row the scale `max(abs(x), 1e-10) / 448`, and sets `q = x / scale`.

    Args:
        x: fp16 or bf16, `[rows, width]` or `[experts, rows, width]`.
        q: fp8_e4m3 or uint8: a code for each element of the result.
        scales: fp32 at any strides, one for each group. By default groups have 128 elements.
        row_counts: One for each matrix of x. Rows from this count on are left unwritten.
        sorted: `moe_align`'s. Rows whose element is not in `[0, assignments)` are left unwritten.
        power_of_two: Rounds each scale up to one.
        nan_as: What a NaN is quantized to: NaN, 448 or -448.
    """
    if q is None:
        check_can_allocate("quantize_fp8: x", x)
        q = x.new_empty(x.shape, dtype=torch_dtype("float8_e4m3fn"))
    if scales is None:
        check_can_allocate("quantize_fp8: x", x)
        scales = x.new_empty((*q.shape[:-1], q.shape[-1] // 128), dtype=torch_dtype("float32"))
    ops().quantize_fp8(x, q, scales, row_counts, sorted, assignments, power_of_two, nan_as)
    return q, scales


def can_use_quantize_fp8(group_size: int = 128, dtype: DType = "bf16", *, arch: Arch | None = None) -> bool:
    """Whether `quantize_fp8` takes these groups."""
    return ask("can_use_quantize_fp8", group_size, dtype, arch)


def silu_and_mul_fp8(
    x: Tensor,
    q: Tensor | None = None,
    scales: Tensor | None = None,
    *,
    row_counts: Tensor | None = None,
    sorted: Tensor | None = None,
    assignments: int = 0,
    power_of_two: bool = False,
    nan_as: Literal["nan", "max", "min"] = "nan",
    round_activation: bool = False,
) -> tuple[Tensor, Tensor]:
    """`act_and_mul` with SiLU and then `quantize_fp8`, in one launch.

    Args:
        x: fp16 or bf16, `[rows, 2 * width]` or `[experts, rows, 2 * width]`.
        q: fp8_e4m3 or uint8: a code for each element of the result.
        scales: fp32 at any strides, one for each group. By default groups have 128 elements.
        row_counts: One for each matrix of x. Rows from this count on are left unwritten.
        sorted: `moe_align`'s. Rows whose element is not in `[0, assignments)` are left unwritten.
        power_of_two: Rounds each scale up to one.
        nan_as: What a NaN is quantized to: NaN, 448 or -448.
        round_activation: Rounds SiLU to x's dtype before the product.
    """
    if q is None:
        check_can_allocate("silu_and_mul_fp8: x", x)
        q = x.new_empty((*x.shape[:-1], x.shape[-1] // 2), dtype=torch_dtype("float8_e4m3fn"))
    if scales is None:
        check_can_allocate("silu_and_mul_fp8: x", x)
        scales = x.new_empty((*q.shape[:-1], q.shape[-1] // 128), dtype=torch_dtype("float32"))
    ops().silu_and_mul_fp8(x, q, scales, row_counts, sorted, assignments, power_of_two, nan_as, round_activation)
    return q, scales


def can_use_silu_and_mul_fp8(group_size: int = 128, dtype: DType = "bf16", *, arch: Arch | None = None) -> bool:
    """Whether `silu_and_mul_fp8` takes these groups."""
    return ask("can_use_silu_and_mul_fp8", group_size, dtype, arch)


def rmsnorm_fp8(
    x: Tensor,
    weight: Tensor,
    q: Tensor | None = None,
    scales: Tensor | None = None,
    *,
    residual: Tensor | None = None,
    out: Tensor | None = None,
    norm: Literal["rms", "gemma", "none"] = "rms",
    eps: float = 1e-06,
    power_of_two: bool = False,
    nan_as: Literal["nan", "max", "min"] = "nan",
) -> tuple[Tensor, Tensor]:
    """`rmsnorm` and then `quantize_fp8`, in one launch.

    Args:
        x: fp16 or bf16 `[rows, width]`.
        q: fp8_e4m3 or uint8: a code for each element of the result.
        scales: fp32 at any strides, one for each group. By default groups have 128 elements.
        residual: If given, x is added to it in place, and the sum is normalized.
        out: If given, it gets the 16-bit result too. It may be x.
        norm: "gemma" has a gain of `1 + weight`. It can't be "none".
        power_of_two: Rounds each scale up to one.
        nan_as: What a NaN is quantized to: NaN, 448 or -448.
    """
    if q is None:
        check_can_allocate("rmsnorm_fp8: x", x)
        q = x.new_empty(x.shape, dtype=torch_dtype("float8_e4m3fn"))
    if scales is None:
        check_can_allocate("rmsnorm_fp8: x", x)
        scales = x.new_empty((*q.shape[:-1], q.shape[-1] // 128), dtype=torch_dtype("float32"))
    ops().rmsnorm_fp8(x, weight, q, scales, residual, out, norm, eps, power_of_two, nan_as)
    return q, scales


def can_use_rmsnorm_fp8(group_size: int = 128, dtype: DType = "bf16", *, arch: Arch | None = None) -> bool:
    """Whether `rmsnorm_fp8` takes these groups."""
    return ask("can_use_rmsnorm_fp8", group_size, dtype, arch)


def argmax(logits: Tensor, out: Tensor | None = None) -> Tensor:
    """The position of each row's greatest value, and the lowest among equals. NaN is passed over.

    Args:
        logits: fp32, fp16 or bf16 `[rows, width]`.
        out: int32 or int64 `[rows]`.
    """
    if out is None:
        check_can_allocate("argmax: logits", logits)
        out = logits.new_empty(logits.shape[:1], dtype=torch_dtype("int64"))
    ops().argmax(logits, out)
    return out


def can_use_argmax(dtype: DType = "fp32", *, arch: Arch | None = None) -> bool:
    """Whether `argmax` takes this dtype."""
    return ask("can_use_argmax", dtype, arch)


def moe_route(
    logits: Tensor,
    weights: Tensor | None = None,
    ids: Tensor | None = None,
    *,
    k: int,
    scoring: Literal["softmax", "sigmoid"] = "softmax",
    bias: Tensor | None = None,
    groups: int = 0,
    kept_groups: int = 0,
    renormalize: bool = False,
    eps: float = 0.0,
    scale: float = 1.0,
    shared_experts: int = 0,
    shared_weight: float = 1.0,
    valid_tokens: Tensor | None = None,
) -> tuple[Tensor, Tensor]:
    """Picks each token's `k` best experts, and gives their weights and ids.

    Args:
        logits: fp32, fp16 or bf16 `[tokens, experts]`.
        weights: fp32 `[tokens, k + shared_experts]`.
        ids: int32, of the same shape. The best expert comes first, and the lowest among equals.
        scoring: A softmax is of `logits + bias`. After a sigmoid, the bias counts only for the ranking.
        bias: fp32, fp16 or bf16 `[experts]`.
        groups: The experts form this many equal groups.
        kept_groups: Only the experts of this many best groups are picked. 0 stands for all.
        renormalize: Divides a token's weights by their sum plus `eps`.
        scale: Multiplies the routed weights, last.
        shared_experts: They take the last columns, with ids from `experts` on.
        valid_tokens: One int32. Tokens from there on get weight 0 and id -1.
    """
    if weights is None:
        check_can_allocate("moe_route: logits", logits)
        weights = logits.new_empty((logits.shape[0], k + shared_experts), dtype=torch_dtype("float32"))
    if ids is None:
        check_can_allocate("moe_route: logits", logits)
        ids = logits.new_empty((logits.shape[0], k + shared_experts), dtype=torch_dtype("int32"))
    ops().moe_route(
        logits,
        weights,
        ids,
        k,
        scoring,
        bias,
        groups,
        kept_groups,
        renormalize,
        eps,
        scale,
        shared_experts,
        shared_weight,
        valid_tokens,
    )
    return weights, ids


def can_use_moe_route(experts: int, k: int, dtype: DType = "bf16", *, arch: Arch | None = None) -> bool:
    """Whether `moe_route` takes these sizes, and logits of this dtype."""
    return ask("can_use_moe_route", experts, k, dtype, arch)


def moe_align(
    ids: Tensor,
    sorted: Tensor | None = None,
    block_experts: Tensor | None = None,
    total: Tensor | None = None,
    *,
    experts: int,
    block_size: int,
    drop_unassigned: bool = False,
) -> tuple[Tensor, Tensor, Tensor]:
    """Sorts the elements of `ids` by expert, into blocks of `block_size`, for a grouped GEMM.

    Args:
        ids: int32 or int64: a vector, or contiguous `[tokens, k]`. An id out of range counts as -1.
        sorted: int32 flat positions in `ids`. Padding is the size of `ids`.
        block_experts: int32: each block's expert.
        total: int32: how much of `sorted` is used. A second element gets the blocks of expert -1.
        drop_unassigned: Leaves out those of expert -1, which otherwise come first.
    """
    if sorted is None:
        check_can_allocate("moe_align: ids", ids)
        sorted = ids.new_empty(
            (ids.numel() + min(ids.numel(), experts + 1) * (block_size - 1),), dtype=torch_dtype("int32")
        )
    if block_experts is None:
        check_can_allocate("moe_align: ids", ids)
        block_experts = ids.new_empty((-(-sorted.shape[0] // max(block_size, 1)),), dtype=torch_dtype("int32"))
    if total is None:
        check_can_allocate("moe_align: ids", ids)
        total = ids.new_empty((1,), dtype=torch_dtype("int32"))
    ops().moe_align(ids, sorted, block_experts, total, experts, block_size, drop_unassigned)
    return sorted, block_experts, total


def can_use_moe_align(experts: int, *, arch: Arch | None = None) -> bool:
    """Whether `moe_align` takes this many experts."""
    return ask("can_use_moe_align", experts, arch)


def moe_act_and_mul(
    x: Tensor,
    out: Tensor,
    expert_ids: Tensor,
    *,
    activation: Literal["silu", "gelu", "gelu_tanh"] = "silu",
    arithmetic: Literal["kjit", "sglang"] = "kjit",
    rows_per_id: int = 0,
    sorted: Tensor | None = None,
    total: Tensor | None = None,
    assignments: int = 0,
) -> None:
    """`act_and_mul` on the rows that belong to an expert. The others of `out` stay as they are.

    Args:
        x: fp16 or bf16 `[rows, 2 * width]`.
        out: `[rows, width]`.
        expert_ids: int32 or int64. A row whose id is negative is skipped.
        arithmetic: "sglang" gives the bits of SGLang's kernels.
        rows_per_id: 0 stands for 1.
        sorted: From `moe_align`, for rows in its order. Its padding is skipped.
        total: From `moe_align`.
        assignments: The size of the ids it sorted.
    """
    ops().moe_act_and_mul(x, out, expert_ids, activation, arithmetic, rows_per_id, sorted, total, assignments)


def can_use_moe_act_and_mul(dtype: DType = "bf16", *, arch: Arch | None = None) -> bool:
    """Whether `moe_act_and_mul` takes this dtype."""
    return ask("can_use_moe_act_and_mul", dtype, arch)


def clamp_position(seq_lens: Tensor, out: Tensor | None = None) -> Tensor:
    """Sets `out = max(seq_lens - 1, 0)`. Each is int32 or int64."""
    if out is None:
        check_can_allocate("clamp_position: seq_lens", seq_lens)
        out = seq_lens.new_empty(seq_lens.shape, dtype=torch_dtype("int64"))
    ops().clamp_position(seq_lens, out)
    return out


def can_use_clamp_position(*, arch: Arch | None = None) -> bool:
    """Whether its kernel can be built."""
    return ask("can_use_clamp_position", arch)


def copy_fields(anchor: Tensor, descriptor: Tensor) -> None:
    """Makes the copies that SGLang's small_field_copy describes. It refuses fields that overlap.

    Args:
        anchor: Any tensor on the fields' device.
        descriptor: int64 on the host. For each field: source, target, rows, columns, the two row strides, and kind.
    """
    ops().copy_fields(anchor, descriptor)


def can_use_copy_fields(*, arch: Arch | None = None) -> bool:
    """Whether its kernel can be built."""
    return ask("can_use_copy_fields", arch)
