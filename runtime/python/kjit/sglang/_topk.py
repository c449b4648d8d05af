"""SGLang 1.0.1's top-k on kjit: all that DeepSeek V3.2 and V4 call on one attention rank."""

import inspect
import math
import sys
from collections.abc import Iterable
from typing import Any

import torch
from torch.compiler import is_compiling

from .. import _ops
from .._ops import DType, Tensor
from . import _specs
from ._hook import (
    LOGGER,
    OPS,
    Arguments,
    DeclinedError,
    Function,
    Hook,
    Keywords,
    build_as_sglang_would,
    decline_given,
    decline_unknown,
    hooks_of,
    partly_hooked,
)

MODULE = f"{OPS}.attention.dsv4.topk"

_DEEP_SELECT = f"{OPS}.attention.deep_select"
_LOADER = "_jit_topk_v2_module"
_BF16 = _specs.Need("topk_v2", (("dtype", "bf16"),))


def _check_if_traced(topk: int) -> None:
    if is_compiling() and not _ops.can_use_topk(topk):
        _specs.decline(_specs.TOPK)


def _select(scores: Tensor, seq_lens: Tensor, out: Tensor, *, trigger_at_exit: bool = True, **form: Any) -> None:
    if is_compiling() and not _ops.can_use_topk_select(out.shape[1], scores.dtype):
        _specs.decline(_BF16 if scores.dtype == torch.bfloat16 else _specs.TOPK)
    _ops.topk_select(scores, seq_lens, out, trigger_at_exit=trigger_at_exit, **form)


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
    decline_unknown(more, unknown)
    _check_if_traced(out_page_indices.shape[1])
    # SGLang's v1 takes its k at run time, which here is v2.
    _ops.topk_transform_512_v2(
        scores, seq_lens, page_tables, out_page_indices, page_size, None, out_raw_indices, trigger_at_exit=True
    )


def plan_topk_v2(
    seq_lens: Tensor, static_threshold: int = -1, *more: object, out: Tensor | None = None, **unknown: object
) -> Tensor:
    decline_unknown(more, unknown)
    # Only the plans for SGLang's k-pool kernel are made in place, and that kernel trusts its plan.
    if out is not None:
        raise DeclinedError("out is given, as for the k-pool top-k")
    _check_if_traced(1)
    build_as_sglang_would(MODULE, _LOADER)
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
    trigger_at_entry: bool = False,
    **unknown: object,
) -> None:
    decline_unknown(more, unknown)
    if not trigger_at_entry:  # which has a module to itself
        build_as_sglang_would(MODULE, _LOADER, deterministic)
    if page_tables is None:
        _select(
            scores, seq_lens, out_page_indices, out_raw_indices=out_raw_indices, trigger_at_exit=not trigger_at_entry
        )
        return
    _check_if_traced(out_page_indices.shape[1])
    _ops.topk_transform_512_v2(
        scores, seq_lens, page_tables, out_page_indices, page_size, metadata, out_raw_indices,
        trigger_at_exit=not trigger_at_entry,
    )  # fmt: skip


def topk_transform_ragged_v2(
    scores: Tensor,
    seq_lens: Tensor,
    *more: object,
    out_offsets: Tensor,
    out_indices: Tensor,
    row_starts: Tensor | None = None,
    deterministic: bool = False,
    **unknown: object,
) -> None:
    decline_unknown(more, unknown)
    _select(scores, seq_lens, out_indices, row_starts=row_starts, out_offsets=out_offsets)


def topk_transform_packed_v2(
    scores: Tensor,
    seq_lens: Tensor,
    page_tables: Tensor,
    out_page_indices: Tensor,
    page_size: int,
    *more: object,
    row_starts: Tensor,
    row_to_batch: Tensor | None = None,
    deterministic: bool = False,
    **unknown: object,
) -> None:
    decline_unknown(more, unknown)
    paged = {"page_tables": page_tables, "row_to_table": row_to_batch, "page_size": page_size}
    _select(scores, seq_lens, out_page_indices, row_starts=row_starts, **paged)


def topk_transform_bf16_small(
    scores: Tensor,
    seq_lens: Tensor,
    page_table: Tensor,
    out_page_indices: Tensor,
    page_size: int,
    *more: object,
    **unknown: object,
) -> None:
    decline_unknown(more, unknown)
    _select(scores, seq_lens, out_page_indices, page_tables=page_table, page_size=page_size)


def _deep_select(scores: Tensor, k: int, end: Tensor | None, out: Tensor | None, fill: int, **form: Any) -> Tensor:
    if fill != -1:
        raise DeclinedError(f"idx_oob_fill_value is {fill}, and kjit pads with -1")
    rows, width = scores.shape
    if out is None:
        out = scores.new_empty((rows, k), dtype=torch.int32)
    elif out.shape[-1] != k:
        raise DeclinedError("output_idx is not topk wide")
    _select(scores, out.new_full((rows,), width) if end is None else end, out, **form)
    return out


def topk(
    input: Tensor,  # noqa: A002
    topk: int,
    *more: object,
    sorted: bool = False,  # noqa: A002
    begin: Tensor | None = None,
    end: Tensor | None = None,
    indices_type: DType = torch.int32,
    sorted_index: bool = False,
    hint: Tensor | None = None,
    output_idx: Tensor | None = None,
    output_idx_offset: Tensor | None = None,
    idx_oob_fill_value: int = 2**31 - 1,
    value_oob_fill_value: float = -math.inf,  # only counts with return_value
    return_value: bool = False,
    abort_when_nan_found: bool = False,
    **unknown: object,
) -> tuple[None, Tensor]:
    decline_unknown(more, unknown)
    decline_given(
        sorted=sorted, begin=begin, hint=hint, return_value=return_value, abort_when_nan_found=abort_when_nan_found
    )
    if indices_type != torch.int32:
        raise DeclinedError(f"indices_type is {indices_type}")
    form = {"out_offsets": output_idx_offset, "sorted": sorted_index}
    return None, _deep_select(input, topk, end, output_idx, idx_oob_fill_value, **form)


def topk_page_transform(
    input: Tensor,  # noqa: A002
    topk: int,
    *more: object,
    page_table: Tensor,
    page_size: int,
    end: Tensor | None = None,
    sorted_index: bool = False,
    output_idx: Tensor | None = None,
    idx_oob_fill_value: int = -1,
    abort_when_nan_found: bool = False,
    **unknown: object,
) -> Tensor:
    decline_unknown(more, unknown)
    decline_given(abort_when_nan_found=abort_when_nan_found)
    form = {"page_tables": page_table, "page_size": page_size, "sorted": sorted_index}
    return _deep_select(input, topk, end, output_idx, idx_oob_fill_value, **form)


class PlannedHook(Hook):
    """kjit's kernel takes any plan, but SGLang's trusts it. So a call that is handed back is planned again."""

    def __init__(self) -> None:
        super().__init__(f"{MODULE}:topk_transform_paged_v2", topk_transform_paged_v2)

    def hand_back(self, original: Function, args: Arguments, kwargs: Keywords) -> Any:
        bound = inspect.signature(topk_transform_paged_v2).bind(*args, **kwargs)
        given = bound.arguments
        plan = given["metadata"].new_empty(given["metadata"].shape)
        sys.modules[MODULE].plan_topk_v2(given["seq_lens"], out=plan)  # with `out`, it is SGLang that plans
        # SGLang's kernel reads the plan before its PDL wait. The copy puts the planner further back.
        given["metadata"] = plan.clone()
        return original(*bound.args, **bound.kwargs)


HOOKS = [
    *hooks_of(MODULE, topk_transform_paged, plan_topk_v2),
    PlannedHook(),
    *hooks_of(MODULE, topk_transform_ragged_v2, topk_transform_packed_v2, topk_transform_bf16_small),
    Hook(f"{_DEEP_SELECT}:topk", topk, "deep_select_topk"),
    *hooks_of(_DEEP_SELECT, topk_page_transform),
]


def needs(module: Any) -> list[_specs.Need]:
    """What a module of the model selects with. V4.1's indexer has bf16 scores too."""
    if not hasattr(module, "index_topk"):
        return []
    return [_specs.TOPK, _BF16] if type(module).__module__.endswith("dsv41_sparse") else [_specs.TOPK]


def _unhooked_form(modules: Iterable[Any]) -> str:
    indexers = [module for module in modules if hasattr(module, "index_topk")]
    if any(hasattr(indexer, "index_kpool") for indexer in indexers):
        return "pooled keys"
    if indexers and sys.modules["sglang.srt.runtime_context"].get_parallel().dcp_enabled:
        return "decode context parallelism"
    return ""


def prepare(modules: Iterable[Any]) -> None:
    """If the server will call a form that kjit lacks, SGLang's module is built with the first top-k, in start-up."""
    if form := _unhooked_form(modules):
        LOGGER.warning("kjit has no top-k for %s, so SGLang will build its own", form)
        partly_hooked.add(MODULE)
