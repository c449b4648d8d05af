"""The built-in ops. Each passes its arguments on in the order of its schema in ops.cpp."""

from typing import Any, TypeAlias

from ._torch import ask, ops

Tensor: TypeAlias = Any
"""A CUDA tensor of PyTorch, CuPy or any other DLPack producer."""

Arch: TypeAlias = str | int
"""Such as "sm_90", 90 or "9.0"."""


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
