"""SGLang 1.0.1's paged top-k on kjit."""

import inspect
import sys
from typing import Any

from torch.compiler import is_compiling

from .. import _ops
from .._ops import Tensor
from . import _specs
from ._hook import (
    OPS,
    Arguments,
    DeclinedError,
    Function,
    Hook,
    Keywords,
    build_as_sglang_would,
    decline_unknown,
)

MODULE = f"{OPS}.attention.dsv4.topk"

_MAX_WIDTH = 1 << 24


def _check_if_traced(topk: int) -> None:
    if is_compiling() and not _ops.can_use_topk(topk):
        _specs.decline(_specs.TOPK)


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
    build_as_sglang_would(MODULE, "_jit_topk_v2_module")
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
    _check_if_traced(out_page_indices.shape[1])
    if page_tables is None:
        if out_raw_indices is not None:
            raise DeclinedError("out_raw_indices is given without page_tables")
        # Positions are wanted. The slots go to scratch, so the one page of each row may hold anything.
        out_raw_indices, out_page_indices = out_page_indices, out_page_indices.new_empty(out_page_indices.shape)
        page_tables, page_size = out_page_indices.new_empty((out_page_indices.shape[0], 1)), _MAX_WIDTH
    if not trigger_at_entry:  # which has a module to itself
        build_as_sglang_would(MODULE, "_jit_topk_v2_module", deterministic)
    _ops.topk_transform_512_v2(
        scores, seq_lens, page_tables, out_page_indices, page_size, metadata, out_raw_indices,
        trigger_at_exit=not trigger_at_entry,
    )  # fmt: skip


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
