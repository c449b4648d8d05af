"""Top-k with the page-table transform, against a plain read of the scores."""

from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import torch
from torch import Tensor

from .. import limits
from ..sglang_loader import wrappers
from ..trial import Budget, Case, Launch, Op, Trial
from .scores import GENERATORS

PAGE_SIZE = 64

_WIDE = 262144
_SHORT = 4096
_PAST_THE_END = 1e30  # would be picked by a kernel that read it


def _within(lengths: Tensor, count: int) -> Tensor:
    return torch.arange(count, device=lengths.device) < lengths[:, None]


def best_slots(scores: Tensor, lengths: Tensor, page_tables: Tensor, k: int) -> Tensor:
    """What kjit promises: of equal scores the earliest, and -1 to fill a short row. SGLang may break ties otherwise."""
    scores = torch.where(_within(lengths, scores.shape[1]), scores, -torch.inf)
    positions = scores.sort(stable=True, descending=True).indices[:, :k]
    slots = page_tables.gather(1, positions // PAGE_SIZE) * PAGE_SIZE + positions % PAGE_SIZE
    return torch.where(_within(lengths, k), slots, -1).int()


@dataclass(frozen=True)
class TopkCase(Case):
    """A row of scores for each token."""

    version: int
    k: int
    length: int
    scores: str = "normal"  # a key of GENERATORS
    ragged: bool = False  # lengths are uniform from 1 to `length`
    skewed: bool = False  # one row has `length`, and the rest are uniform from 1 to _SHORT
    width: int = 0  # of the buffer, if more than `length`

    @property
    def label(self) -> str:
        return f"k={self.k} {self.tokens}x{self.length}"

    def smallest(self) -> "TopkCase":
        return TopkCase(self.version, self.k if self.version == 1 else 512, length=4096)

    def lengths(self, device: str) -> Tensor:
        shortest = 1 if self.ragged else self.length
        lengths = torch.randint(shortest, self.length + 1, (self.tokens,), dtype=torch.int32, device=device)
        if self.skewed:
            lengths.random_(1, min(_SHORT, self.length) + 1)
            lengths[self.tokens * 2 // 3] = self.length
        return lengths

    def trial(self, budget: Budget) -> Trial:
        device, rows, width = budget.device, self.tokens, max(self.width, self.length)
        lengths = self.lengths(device)
        count = int(lengths.sum())
        sets = budget.sets(4 * count, held_bytes=4 * rows * width)
        scores = GENERATORS[self.scores]((sets, rows, self.length), self.k, device)
        if self.ragged or self.skewed:
            scores.masked_fill_(~_within(lengths, self.length), _PAST_THE_END)
        if width > self.length:
            scores = torch.nn.functional.pad(scores, (0, width - self.length), value=_PAST_THE_END)
        page_tables = torch.rand(sets, rows, -(-width // PAGE_SIZE), device=device).argsort().int()
        out = torch.full((sets, rows, self.k), -2, dtype=torch.int32, device=device)

        # A server plans once per step for all its layers, so only the first call here does.
        plan = cache(lambda library: library.plan_topk_v2(lengths))

        def call(name: str, library: Any, i: int) -> Launch:
            arguments = (scores[i], lengths, page_tables[i], out[i], PAGE_SIZE)
            if self.version == 1:
                return partial(getattr(library, name), *arguments)
            function = getattr(library, f"{name}_v2")
            return lambda: function(*arguments, plan(library))

        def sglang(i: int) -> Launch:
            return call("topk_transform_paged", wrappers("attention.dsv4.topk"), i)

        return Trial(
            sets=sets,
            kjit=partial(call, "topk_transform_512"),
            sglang=None if self.scores == "hostile" else sglang,
            limits=lambda: limits.read(scores.flatten(1)[:, :count]),
            written=[out[0]],
            reference=lambda: [best_slots(scores[0, :, : self.length], lengths, page_tables[0], self.k)],
            any_order=True,
        )


def _groups(version: int, large_k: int) -> dict[str, list[Case]]:
    def case(k: int, rows: int, length: int, **options: Any) -> Case:
        return TopkCase(version, k, length, tokens=rows, **options)

    hard = [(large_k, 128, _WIDE), (512, 4, _WIDE), (large_k, 32, 65536), (512, 128, 4096)]
    short = [(512, 1, 4096), (512, 32, 1024), (large_k, 8, 16384), (large_k, 128, 4096)]
    skewed = [(512, 32, _WIDE), (large_k, 128, _WIDE), (large_k, 64, 65536), (512, 256, 131072)]
    between = [(512, 3, 10000), (1024, 16, 32768), (large_k, 64, 100000), (1024, 200, 24000)]
    return {
        "grid": [
            case(k, rows, length)
            for k in (512, large_k)
            for rows in (1, 8, 32, 128, 512)
            for length in (4096, 16384, 65536, _WIDE)
        ],
        **{scores: [case(*shape, scores=scores) for shape in hard] for scores in ("ramp", "runs", "relu", "uniform")},
        "hostile": [case(2048, rows, _WIDE, scores="hostile") for rows in (1, 32, 128)] if version == 2 else [],
        "ragged": [case(*shape, ragged=True) for shape in hard],
        "skewed": [case(*shape, skewed=True) for shape in skewed],
        "wide": [case(*shape, width=_WIDE) for shape in short],
        "between": [case(*shape) for shape in (*between, (1024, 256, 8192), (512, 48, 131072))],
    }


OPS = (Op("topk_v1", _groups(version=1, large_k=1024)), Op("topk_v2", _groups(version=2, large_k=2048)))
