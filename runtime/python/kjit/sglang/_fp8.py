"""SGLang 1.0.1's per-token-group quantization on kjit."""

from collections.abc import Iterator
from typing import Any

import torch
from torch.compiler import is_compiling

from .. import _ops
from .._ops import DType, Tensor
from . import _specs
from ._hook import OPS, DeclinedError, decline_given, decline_unknown, hooks_of
from ._specs import Need

MODULE = f"{OPS}.quantization.per_token_group_quant"

_TMA_ROWS = 4  # of fp32 scales, in 16 bytes


def need(kernel: str, group_size: int, dtype: DType) -> Need:
    return Need(kernel, (("group_size", group_size), ("dtype", dtype)))


def new_outputs(x: Tensor, width: int, group_size: int, *, by_columns: bool) -> tuple[Tensor, Tensor]:
    *stack, rows, _ = x.shape
    q = x.new_empty((*stack, rows, width), dtype=torch.float8_e4m3fn)
    if not by_columns:
        return q, x.new_empty((*stack, rows, width // group_size), dtype=torch.float32)
    columns = x.new_empty((*stack, width // group_size, rows + -rows % _TMA_ROWS), dtype=torch.float32)
    return q, columns.mT[..., :rows, :]


def _check_outputs(q: Tensor, scales: Tensor, group_size: int) -> None:
    if q.dtype != torch.float8_e4m3fn or scales.dtype != torch.float32:
        raise DeclinedError(f"the outputs are {q.dtype} and {scales.dtype}")
    if scales.shape[-1] * group_size != q.shape[-1]:
        raise DeclinedError(f"the scales don't have groups of {group_size}")


def _ask_if_compiling(kernel: str, group_size: int, dtype: DType) -> None:
    if is_compiling() and not getattr(_ops, f"can_use_{kernel}")(group_size, dtype):
        _specs.decline(need(kernel, group_size, dtype))


def _is_hopper(x: Tensor) -> bool:
    return bool(torch.cuda.get_device_capability(x.device)[0] == 9)


def per_token_group_quant(
    input: Tensor,  # noqa: A002
    output_q: Tensor | None = None,
    output_s: Tensor | None = None,
    group_size: int = 128,
    scale_ue8m0: bool = False,
    fuse_silu_and_mul: bool = False,
    masked_m: Tensor | None = None,
    expected_m: int | None = None,  # sizes SGLang's grid, and never changes the result
    *more: object,
    out_dtype: DType | None = None,
    column_major_scales: bool = False,
    sorted_token_ids: Tensor | None = None,
    num_tokens_post_padded: Tensor | None = None,
    num_valid_tokens: int = 0,
    silu_and_mul_mode: str = "legacy",
    **unknown: object,
) -> tuple[Tensor, Tensor]:
    decline_unknown(more, unknown)
    if out_dtype not in (None, torch.float8_e4m3fn):
        raise DeclinedError(f"out_dtype is {out_dtype}")
    if silu_and_mul_mode not in ("legacy", "dense"):
        raise DeclinedError(f"silu_and_mul_mode is {silu_and_mul_mode}")
    if output_q is None or output_s is None:
        if scale_ue8m0:
            raise DeclinedError("the scales are packed")
        if output_q is not output_s:
            raise DeclinedError("only one output is given")
        width = input.shape[-1] // (2 if fuse_silu_and_mul else 1)
        output_q, output_s = new_outputs(input, width, group_size, by_columns=column_major_scales)
    _check_outputs(output_q, output_s, group_size)
    # Elsewhere SGLang passes these on to its older kernel, which treats NaN otherwise.
    if scale_ue8m0 and not (input.dtype == torch.bfloat16 and _is_hopper(input)):
        raise DeclinedError("scale_ue8m0 is set, and this is not bf16 on Hopper")

    nan_as = "nan" if input.dtype == torch.bfloat16 else "max"
    options: dict[str, Any] = {"power_of_two": scale_ue8m0, "nan_as": nan_as, "row_counts": masked_m}
    if sorted_token_ids is not None:
        options |= {"row_counts": num_tokens_post_padded, "sorted": sorted_token_ids, "assignments": num_valid_tokens}
    if not fuse_silu_and_mul:
        _ask_if_compiling("quantize_fp8", group_size, input.dtype)
        _ops.quantize_fp8(input, output_q, output_s, **options)
        return output_q, output_s
    if silu_and_mul_mode == "legacy" and not _is_hopper(input):
        raise DeclinedError("SGLang's fused SiLU has kjit's bits only on Hopper")
    _ask_if_compiling("silu_and_mul_fp8", group_size, input.dtype)
    _ops.silu_and_mul_fp8(input, output_q, output_s, round_activation=silu_and_mul_mode == "legacy", **options)
    return output_q, output_s


def per_token_group_quant_8bit_v2(
    input: Tensor,  # noqa: A002
    output_q: Tensor,
    output_s: Tensor,
    group_size: int,
    scale_ue8m0: bool = False,
    fuse_silu_and_mul: bool = False,
    masked_m: Tensor | None = None,
    *more: object,
    **unknown: object,
) -> None:
    """The older kernel, which SGLang keeps for fp32 scales that are powers of two."""
    decline_unknown(more, unknown)
    decline_given(fuse_silu_and_mul=fuse_silu_and_mul, masked_m=masked_m)
    _check_outputs(output_q, output_s, group_size)
    _ask_if_compiling("quantize_fp8", group_size, input.dtype)
    _ops.quantize_fp8(input, output_q, output_s, power_of_two=scale_ue8m0, nan_as="min")


HOOKS = [*hooks_of(MODULE, per_token_group_quant), *hooks_of(f"{MODULE}_8bit_v2", per_token_group_quant_8bit_v2)]


def group_size_of(layer: Any) -> int | None:
    """For a linear layer or a set of experts that quantizes its input in groups."""
    method = getattr(layer, "quant_method", None)
    block = getattr(getattr(method, "quant_config", None), "weight_block_size", None)
    return block[1] if block and not getattr(method, "use_marlin", False) else None


def needs(modules: list[Any], runner: Any) -> Iterator[Need]:
    """What a model is likely to call. Which layout of rows it has is up to its GEMMs."""
    for module in modules:
        if group_size := group_size_of(module):
            yield need("quantize_fp8", group_size, runner.dtype)
            if hasattr(module, "w13_weight"):
                yield need("silu_and_mul_fp8", group_size, runner.dtype)
