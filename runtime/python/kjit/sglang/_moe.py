"""SGLang 1.0.1's router, and its four kernels that sort tokens by expert. `_calls` says how these are written."""

import itertools
import struct
import sys
from collections.abc import Iterator
from typing import Any

import torch
from torch.compiler import is_compiling

from .. import _ops
from .._ops import Tensor
from . import _specs
from ._hook import (
    LOGGER,
    OPS,
    DeclinedError,
    Hook,
    build_as_sglang_would,
    decline_given,
    decline_unknown,
    hooks_of,
    partly_hooked,
)

_ROUTER = f"{OPS}.moe.moe_route_warp"
_SCORINGS = ("softmax", "sigmoid")
_SGLANG_ROUTES = range(128, 513, 32)  # other numbers of experts go to its Triton router, which stays


def _shared_weight(scale: float) -> float:
    """The reciprocal of `scale` as an fp32 number."""
    rounded: float = struct.unpack("f", struct.pack("f", scale))[0]
    if rounded == 0:
        raise DeclinedError("routed_scaling_factor is 0")
    return 1 / rounded


def moe_route_warp(
    scores: Tensor,
    bias: Tensor | None,
    topk: int,
    scoring_func: Any = "sigmoid",
    num_fused_shared_experts: int = 0,
    renormalize: bool = True,
    routed_scaling_factor: float | None = 1.0,
    apply_routed_scaling_factor_on_output: bool = False,
    num_expert_group: int = 1,
    topk_group: int = 1,
    num_token_non_padded: Tensor | None = None,
    renormalize_epsilon: float = 0.0,
    packed_out: Tensor | None = None,
    input_ids: Tensor | None = None,
    bias_alt: Tensor | None = None,  # this and the next only count with input_ids
    bias_alt_token_id: int | None = None,
    dp_real_rows: Tensor | None = None,
    *more: object,
    **unknown: object,
) -> tuple[Tensor, Tensor]:
    decline_unknown(more, unknown)
    decline_given(packed_out=packed_out, input_ids=input_ids, dp_real_rows=dp_real_rows)
    if scoring_func not in _SCORINGS:
        raise DeclinedError(f"scoring_func is {scoring_func}")
    experts, k = scores.shape[1], topk - num_fused_shared_experts
    if is_compiling() and not _ops.can_use_moe_route(experts, k, scores.dtype):
        _specs.decline(_specs.moe_route(experts, k, scores.dtype))
    groups, kept_groups = (num_expert_group, topk_group) if num_expert_group > 1 else (1, 1)
    build_as_sglang_would(
        _ROUTER, "_jit_route_warp_module", experts, k, groups, kept_groups, scoring_func, scores.dtype,
        torch.float32 if bias is None else bias.dtype, has_bias=bias is not None, muse_spark=False, token_bias=False,
    )  # fmt: skip
    scale = 1.0 if routed_scaling_factor is None else float(routed_scaling_factor)
    scale, shared_weight = (scale, 1.0) if apply_routed_scaling_factor_on_output else (1.0, _shared_weight(scale))
    return _ops.moe_route(
        scores, scores.new_empty((scores.shape[0], topk), dtype=torch.float32),
        scores.new_empty((scores.shape[0], topk), dtype=torch.int32),
        k=k, scoring=scoring_func, bias=bias, groups=groups, kept_groups=kept_groups, renormalize=bool(renormalize),
        eps=float(renormalize_epsilon), scale=scale, shared_experts=num_fused_shared_experts,
        shared_weight=shared_weight, valid_tokens=num_token_non_padded,
    )  # fmt: skip


def _align(ids: Tensor, buckets: int, block_size: int, outputs: tuple[Tensor, ...], *, pads: bool, drops: bool) -> None:
    """SGLang counts the unassigned as one more expert. What its other flags ask for, kjit always does."""
    if not pads:  # such a caller has filled the padding itself, perhaps with another value
        raise DeclinedError("pad_sorted_token_ids is off")
    if is_compiling() and not _ops.can_use_moe_align(buckets - 1):
        _specs.decline(_specs.MOE_ALIGN)
    _ops.moe_align(ids, *outputs, experts=buckets - 1, block_size=block_size, drop_unassigned=drops)


def moe_align_single_cta(
    topk_ids: Tensor,
    num_buckets: int,
    block_size: int,
    sorted_token_ids: Tensor,
    expert_ids: Tensor,
    num_tokens_post_pad: Tensor,
    pad_sorted_token_ids: bool,
    *more: object,
    write_inactive_prefix_count: bool = False,
    map_invalid_experts_to_sentinel: bool = False,
    pad_expert_ids: bool = False,
    ignore_invalid_expert: bool = False,
    cta_threads: int | None = None,
    **unknown: object,
) -> None:
    decline_unknown(more, unknown)
    outputs = sorted_token_ids, expert_ids, num_tokens_post_pad
    _align(topk_ids, num_buckets, block_size, outputs, pads=pad_sorted_token_ids, drops=ignore_invalid_expert)


def jit_moe_align_block_size(
    topk_ids: Tensor,
    num_experts: int,
    block_size: int,
    sorted_token_ids: Tensor,
    expert_ids: Tensor,
    num_tokens_post_pad: Tensor,
    cumsum_buffer: Tensor,  # scratch for SGLang's kernels
    pad_sorted_token_ids: bool = False,
    *more: object,
    write_inactive_prefix_count: bool = False,
    map_invalid_experts_to_sentinel: bool = False,
    pad_expert_ids: bool = False,
    **unknown: object,
) -> None:
    decline_unknown(more, unknown)
    outputs = sorted_token_ids, expert_ids, num_tokens_post_pad
    _align(topk_ids, num_experts, block_size, outputs, pads=pad_sorted_token_ids, drops=False)


def moe_align_small_numel(
    topk_ids: Tensor,
    num_experts: int,
    block_size: int,
    sorted_token_ids: Tensor,
    expert_ids: Tensor,
    num_tokens_post_pad: Tensor,
    *more: object,
    write_inactive_prefix_count: bool = False,
    **unknown: object,
) -> None:
    decline_unknown(more, unknown)
    outputs = sorted_token_ids, expert_ids, num_tokens_post_pad
    _align(topk_ids, num_experts, block_size, outputs, pads=True, drops=False)


def moe_align_block_size(
    topk_ids: Tensor,
    num_experts: int,
    block_size: int,
    sorted_token_ids: Tensor,
    experts_ids: Tensor,
    num_tokens_post_pad: Tensor,
    cumsum_buffer: Tensor,  # scratch for SGLang's kernels
    pad_sorted_token_ids: bool = False,
    ignore_invalid_expert: bool = False,
    *more: object,
    **unknown: object,
) -> None:
    decline_unknown(more, unknown)
    outputs = sorted_token_ids, experts_ids, num_tokens_post_pad
    _align(topk_ids, num_experts, block_size, outputs, pads=pad_sorted_token_ids, drops=ignore_invalid_expert)


HOOKS = [
    *hooks_of(_ROUTER, moe_route_warp),
    *hooks_of(f"{OPS}.moe.moe_align", moe_align_single_cta),
    Hook(f"{OPS}.moe.moe_align:moe_align_block_size", jit_moe_align_block_size, "jit_moe_align_block_size"),
]
SERVER_HOOKS = [
    *hooks_of(f"{OPS}.moe.moe_align_small_numel", moe_align_small_numel),
    *hooks_of(f"{OPS}.moe", moe_align_block_size),
]
"""These replace no nvcc build, and the first needs Triton."""


def _routers(modules: list[Any]) -> list[Any]:
    return [module.topk_config for module in modules if hasattr(module, "topk_config")]


def needs(modules: list[Any], runner: Any) -> Iterator[_specs.Need]:
    """The routers that a model is likely to call. Its gate's logits are in its own dtype or in fp32."""
    layers = [module for module in modules if any(kind.__name__ == "FusedMoE" for kind in type(module).__mro__)]
    counts = {layer.num_experts - layer.num_fused_shared_experts for layer in layers}.intersection(_SGLANG_ROUTES)
    picks = {router.top_k - router.num_shared_topk_slots for router in _routers(modules)}
    for experts, k, dtype in itertools.product(counts, picks, (runner.dtype, torch.float32)):
        yield _specs.moe_route(experts, k, dtype)


def prepare(modules: list[Any]) -> None:
    """Only some batches ask the router for packed ids or for data-parallel padding, which kjit's lacks."""
    routers = _routers(modules)
    if not routers:
        return
    parallel = sys.modules["sglang.srt.runtime_context"].get_parallel()
    if parallel.attn_dp_size > 1 or any(router.fused_gate_packed_ids for router in routers):
        LOGGER.warning("kjit has no router for packed ids or data-parallel attention, so SGLang will build its own")
        partly_hooked.add(_ROUTER)
