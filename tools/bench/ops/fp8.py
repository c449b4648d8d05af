"""Quantization to fp8 in groups of 128: alone, and fused into the op before it."""

import importlib
import math
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import torch
from torch import Tensor

from .. import limits
from ..sglang_loader import wrappers
from ..trial import ODD_TOKENS, TOKENS, Budget, Case, Launch, Op, Trial, over
from .rows import Activation, Rows

_GROUP = 128
_EXPERTS_PER_TOKEN = 8


def _quantizer() -> Any:
    return wrappers("quantization.per_token_group_quant").per_token_group_quant


def _outputs(x: Tensor, width: int, *, by_rows: bool = False) -> tuple[Tensor, Tensor]:
    """Codes and scales for each set. Unless `by_rows`, scales lie in columns of whole 16 bytes, as DeepGEMM's do."""
    *stack, tokens, _ = x.shape
    q = x.new_zeros(*stack, tokens, width, dtype=torch.float8_e4m3fn)
    if by_rows:
        return q, x.new_zeros(*stack, tokens, width // _GROUP, dtype=torch.float32)
    columns = x.new_zeros(*stack, width // _GROUP, 4 * math.ceil(tokens / 4), dtype=torch.float32)
    return q, columns.mT[..., :tokens, :]


def _in_turn(*launches: Launch) -> None:
    for launch in launches:
        launch()


def _tokens_per_expert(tokens: int, experts: int) -> Tensor:
    """Each token picks its experts at random."""
    picks = torch.rand(tokens, experts, generator=torch.Generator().manual_seed(0)).topk(_EXPERTS_PER_TOKEN).indices
    return picks.flatten().bincount(minlength=experts)


@dataclass(frozen=True)
class Quantize(Rows):
    by_rows: bool = False
    power_of_two: bool = False

    def trial(self, budget: Budget) -> Trial:
        x = budget.inputs(self.tokens, self.width)
        q, scales = _outputs(x, self.width, by_rows=self.by_rows)

        def kjit(package: Any, i: int) -> Launch:
            options = {"power_of_two": True, "nan_as": "min"} if self.power_of_two else {}
            return partial(package.quantize_fp8, x[i], q[i], scales[i], **options)

        def sglang(i: int) -> Launch:
            if self.power_of_two:
                older = wrappers("quantization.per_token_group_quant_8bit_v2").per_token_group_quant_8bit_v2
                return partial(older, x[i], q[i], scales[i], _GROUP, scale_ue8m0=True)
            return partial(_quantizer(), x[i], q[i], scales[i])

        limit = partial(limits.in_place, x, 1.5)
        return Trial(sets=len(x), kjit=kjit, sglang=sglang, limits=limit, written=[q[0], scales[0]], source=x)


class Sorted(Rows):
    """The input of the experts' down projection: rows sorted by expert, and each expert's padded to whole blocks."""

    def trial(self, budget: Budget) -> Trial:
        experts, block = 128, 16 if self.tokens <= 128 else 64
        count = self.tokens * _EXPERTS_PER_TOKEN
        runs = torch.arange(count).split(_tokens_per_expert(self.tokens, experts).tolist())
        used = torch.cat([torch.nn.functional.pad(run, (0, -len(run) % block), value=count) for run in runs])
        ids = torch.full([count + min(count, experts + 1) * (block - 1)], count, dtype=torch.int32)
        ids[: len(used)] = used
        ids, end = ids.to(budget.device), torch.tensor([len(used)], dtype=torch.int32, device=budget.device)
        x = budget.inputs(len(ids), self.width)
        q, scales = _outputs(x, self.width, by_rows=True)

        def kjit(package: Any, i: int) -> Launch:
            return partial(package.quantize_fp8, x[i], q[i], scales[i], row_counts=end, sorted=ids, assignments=count)

        def sglang(i: int) -> Launch:
            rows = {"sorted_token_ids": ids, "num_tokens_post_padded": end, "num_valid_tokens": count}
            return partial(_quantizer(), x[i], q[i], scales[i], **rows)

        return Trial(sets=len(x), kjit=kjit, sglang=sglang, written=[q[0], scales[0]])


class Silu(Rows):
    def parts(self) -> list[Case]:
        return [Activation(self.width), Quantize(self.width)]

    def trial(self, budget: Budget) -> Trial:
        x = budget.inputs(self.tokens, 2 * self.width)
        q, scales = _outputs(x, self.width)
        between = x.new_empty(self.tokens, self.width)  # one for all sets, as PyTorch's allocator would give

        def sglang(i: int) -> Launch:
            activate = partial(wrappers("activation.activation").silu_and_mul, x[i], between)
            return partial(_in_turn, activate, partial(_quantizer(), between, q[i], scales[i]))

        return Trial(
            sets=len(x),
            kjit=lambda package, i: partial(package.silu_and_mul_fp8, x[i], q[i], scales[i]),
            sglang=sglang,
            limits=partial(limits.in_place, x, 1.25),
            written=[q[0], scales[0]],
            source=x,
        )


class MaskedSilu(Rows):
    """Between DeepGEMM's masked GEMMs, where each of a rank's experts has room for every token."""

    def trial(self, budget: Budget) -> Trial:
        experts, local = 256, 32
        counts = _tokens_per_expert(self.tokens, experts)[:local].to(budget.device, torch.int32)
        x = budget.inputs(local, 128 * math.ceil(self.tokens / 128), 2 * self.width)
        q, scales = _outputs(x, self.width)

        def kjit(package: Any, i: int) -> Launch:
            return partial(package.silu_and_mul_fp8, x[i], q[i], scales[i], row_counts=counts, round_activation=True)

        def sglang(i: int) -> Launch:
            rows = {"masked_m": counts, "expected_m": math.ceil(self.tokens * _EXPERTS_PER_TOKEN / experts)}
            return partial(_quantizer(), x[i], q[i], scales[i], fuse_silu_and_mul=True, **rows)

        return Trial(sets=len(x), kjit=kjit, sglang=sglang, written=[q[0], scales[0]])


@dataclass(frozen=True)
class Norm(Rows):
    add: bool = True

    def trial(self, budget: Budget) -> Trial:
        x = budget.inputs(self.tokens, self.width)
        weights, residual = budget.norm_weights(len(x), self.width), torch.randn_like(x)
        q, scales = _outputs(x, self.width)
        between = torch.empty_like(x[0])

        def kjit(package: Any, i: int) -> Launch:
            added = residual[i] if self.add else None
            return partial(package.rmsnorm_fp8, x[i], weights[i], q[i], scales[i], residual=added, eps=1e-6)

        def sglang(i: int) -> Launch:
            norms = importlib.import_module("sgl_kernel")
            if self.add:
                normalize = partial(norms.fused_add_rmsnorm, x[i], residual[i], weights[i], 1e-6)
            else:
                normalize = partial(norms.rmsnorm, x[i], weights[i], 1e-6, between)
            return partial(_in_turn, normalize, partial(_quantizer(), x[i] if self.add else between, q[i], scales[i]))

        return Trial(
            sets=len(x),
            kjit=kjit,
            sglang=sglang,
            limits=partial(limits.in_place, x, 3.5 if self.add else 1.5),
            written=[q[0], scales[0], residual[0]],
            clobbered=[x[0]],
            source=x,
        )


_BY_ROWS = Quantize(4096, by_rows=True)

# The fused ops have the widths that act_and_mul and rmsnorm have.
OPS = (
    Op(
        "quantize_fp8",
        {
            "columns": over(TOKENS, Quantize(4096)) + over(ODD_TOKENS, Quantize(768), Quantize(12288)),
            "rows": over(TOKENS, _BY_ROWS) + over(ODD_TOKENS, replace(_BY_ROWS, width=2560)),
            "power_of_two": over(ODD_TOKENS, Quantize(7168, by_rows=True, power_of_two=True)),
            # An expert of Qwen3-235B-A22B.
            "sorted": over((1, 32, 256, 4096), Sorted(1536)),
        },
    ),
    Op(
        "silu_and_mul_fp8",
        {
            "dense": over(TOKENS, Silu(12288), Silu(3072)) + over(ODD_TOKENS, Silu(768), Silu(28672)),
            # An expert of DeepSeek V3.
            "masked": over((8, 128, 1024, 4096), MaskedSilu(2048)),
        },
    ),
    Op(
        "rmsnorm_fp8",
        {
            "add": over(TOKENS, Norm(4096), Norm(1024)) + over(ODD_TOKENS, Norm(2560), Norm(8192)),
            "plain": over(ODD_TOKENS, Norm(4096, add=False)),
        },
    ),
)
