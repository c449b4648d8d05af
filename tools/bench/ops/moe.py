"""The ops around a layer of experts: the router, the sort by expert, and the activation of the rows that count."""

import importlib
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import torch
from torch import Tensor

from ..sglang_loader import wrappers
from ..trial import DTYPE, ODD_TOKENS, TOKENS, Budget, Case, Launch, Op, Trial, apart, over

_MOST_PAIRWISE = 64  # the most assignments that SGLang gives its Triton sort
_RANKS = 4  # of expert parallelism, where rows are filtered by their expert alone


@dataclass(frozen=True)
class Experts(Case):
    experts: int
    k: int

    @property
    def label(self) -> str:
        return f"{self.k} of {self.experts} T={self.tokens}"

    @property
    def block_size(self) -> int:
        """As SGLang chooses it for a GPU that it has no tuned configuration for."""
        return 16 if self.tokens <= self.experts else 64

    def ids(self, sets: int, device: str) -> Tensor:
        return torch.rand(sets, self.tokens, self.experts, device=device).topk(self.k).indices.int()

    def align_outputs(self, device: str) -> list[Tensor]:
        """Of the sizes that SGLang allocates."""
        count = self.tokens * self.k
        size = -(-(count + min(count, self.experts + 1) * (self.block_size - 1)) // 4) * 4
        return [torch.zeros(n, dtype=torch.int32, device=device) for n in (size, -(-size // self.block_size), 1)]


@dataclass(frozen=True)
class Route(Experts):
    """Softmax on bf16 logits, or a sigmoid and a bias on fp32 ones."""

    sigmoid: bool = False
    groups: tuple[int, int] = (1, 1)

    def trial(self, budget: Budget) -> Trial:
        logits = budget.inputs(self.tokens, self.experts, dtype=torch.float32 if self.sigmoid else DTYPE)
        biases = apart(0.1 * torch.randn(len(logits), self.experts, device=budget.device))
        outputs = [logits.new_zeros(self.tokens, self.k, dtype=dtype) for dtype in (torch.float32, torch.int32)]
        scoring, (groups, kept) = "sigmoid" if self.sigmoid else "softmax", self.groups

        def kjit(package: Any, i: int) -> Launch:
            options = {"k": self.k, "scoring": scoring, "groups": groups, "kept_groups": kept, "renormalize": True}
            return partial(package.moe_route, logits[i], *outputs, bias=biases[i] if self.sigmoid else None, **options)

        def sglang(i: int) -> Any:
            route, bias = wrappers("moe.moe_route_warp").moe_route_warp, biases[i] if self.sigmoid else None
            return partial(route, logits[i], bias, self.k, scoring, num_expert_group=groups, topk_group=kept)

        return Trial(
            sets=len(logits),
            kjit=kjit,
            sglang=sglang,
            written=outputs,
            reference=lambda: list(sglang(0)()),
            source=logits,
        )


class Align(Experts):
    """Against whichever of its three kernels SGLang's fused MoE layer would pick."""

    def trial(self, budget: Budget) -> Trial:
        ids = apart(self.ids(budget.sets(64 * self.tokens * self.experts), budget.device))
        outputs = self.align_outputs(budget.device)
        scratch = outputs[0].new_empty(self.experts + 2)

        def kjit(package: Any, i: int) -> Launch:
            return partial(package.moe_align, ids[i], *outputs, experts=self.experts, block_size=self.block_size)

        def sglang(i: int) -> Launch:
            module, arguments = wrappers("moe.moe_align"), (ids[i], self.experts + 1, self.block_size, *outputs)
            threads = module.select_single_cta_threads(
                ids[i].numel(), self.experts + 1, sorted_ids_to_pad=len(outputs[0]), pairwise_available=True
            )
            if threads:
                return partial(module.moe_align_single_cta, *arguments, pad_sorted_token_ids=True, cta_threads=threads)
            if ids[i].numel() <= _MOST_PAIRWISE:
                return partial(wrappers("moe.moe_align_small_numel").moe_align_small_numel, *arguments)
            return partial(importlib.import_module("sgl_kernel").moe_align_block_size, *arguments, scratch, True)

        return Trial(sets=len(ids), kjit=kjit, sglang=sglang, written=[outputs[0], outputs[2]], any_order=True)

    def smallest(self) -> Case:
        return replace(self, tokens=32)


@dataclass(frozen=True)
class Filter(Experts):
    width: int
    is_sorted: bool = False

    def _filter(self, device: str) -> tuple[Tensor, Tensor | None, Tensor | None]:
        """The expert ids, and for sorted rows the rest of what an alignment gives."""
        ids = self.ids(1, device).flatten()
        if not self.is_sorted:
            return torch.where(ids < self.experts // _RANKS, ids, -1), None, None
        order, block_experts, total = self.align_outputs(device)
        order.fill_(len(ids))
        start = 0
        for count in ids.bincount().tolist():
            order[start : start + count] = 0
            start += -(-count // self.block_size) * self.block_size
        return block_experts, order, total.fill_(start)

    def trial(self, budget: Budget) -> Trial:
        ids, order, total = self._filter(budget.device)
        rows, step = (len(ids), 1) if order is None else (len(order), self.block_size)
        x = budget.inputs(rows, 2 * self.width)
        out = x.new_zeros(len(x), rows, self.width)
        count = self.tokens * self.k

        def kjit(package: Any, i: int) -> Launch:
            options = {"rows_per_id": step, "sorted": order, "total": total, "assignments": count}
            return partial(package.moe_act_and_mul, x[i], out[i], ids, **options)

        def sglang(i: int) -> Launch:
            options = {"sorted_token_ids": order, "num_tokens_post_padded": total, "num_valid_tokens": count}
            return partial(wrappers("activation.activation").silu_and_mul, x[i], out[i], ids, step, **options)

        return Trial(sets=len(x), kjit=kjit, sglang=sglang, written=[out[0]], source=x, result=out)


_FEWER_TOKENS = TOKENS[:-1]  # each is k rows

OPS = (
    Op(
        "moe_route",
        {
            # Qwen3-MoE and Qwen3-Next; DeepSeek V3 and GLM-4.5.
            "softmax": over(TOKENS, Route(128, 8)) + over(ODD_TOKENS, Route(512, 10)),
            "sigmoid": over(TOKENS, Route(256, 8, sigmoid=True, groups=(8, 4)))
            + over(ODD_TOKENS, Route(160, 8, sigmoid=True)),
        },
    ),
    Op("moe_align", {"all": over(TOKENS, Align(128, 8)) + over(ODD_TOKENS, Align(32, 4), Align(256, 8))}),
    Op(
        "moe_act_and_mul",
        {
            "by_expert": over(_FEWER_TOKENS, Filter(128, 8, 768)) + over(ODD_TOKENS, Filter(256, 8, 2048)),
            "sorted": over(_FEWER_TOKENS, Filter(128, 8, 768, is_sorted=True))
            + over(ODD_TOKENS, Filter(256, 8, 256, is_sorted=True)),
        },
    ),
)
