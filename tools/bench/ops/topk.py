"""Top-k in decode, in prefill and on bf16, against a plain read of the scores."""

import math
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
_CONTEXT = 163840  # DeepSeek V3.2's
_SERVED_SIGMA = 1.2
_PAST_THE_END = 1e30  # would be picked by a kernel that read it


def _within(lengths: Tensor, count: int) -> Tensor:
    return torch.arange(count, device=lengths.device) < lengths[:, None]


def _page_tables(sets: int, tables: int, length: int, device: str) -> Tensor:
    return torch.rand(sets, tables, -(-length // PAGE_SIZE), device=device).argsort().int()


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
    median: int = 0  # if given, lengths are lognormal up to `length`, as in a served batch
    width: int = 0  # of the buffer, if more than `length`

    @property
    def label(self) -> str:
        return f"k={self.k} {self.tokens}x{f'~{self.median}' if self.median else self.length}"

    def smallest(self) -> "TopkCase":
        return TopkCase(self.version, self.k if self.version == 1 else 512, length=4096)

    def lengths(self, device: str) -> Tensor:
        if self.median:
            # The longest row decides the time, so every run draws the same lengths.
            generator = torch.Generator().manual_seed(self.tokens + self.median + self.k)
            drawn = torch.empty(self.tokens).log_normal_(math.log(self.median), _SERVED_SIGMA, generator=generator)
            return drawn.clamp(1, self.length).to(device, torch.int32)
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
        if self.ragged or self.skewed or self.median:
            scores.masked_fill_(~_within(lengths, self.length), _PAST_THE_END)
        if width > self.length:
            scores = torch.nn.functional.pad(scores, (0, width - self.length), value=_PAST_THE_END)
        page_tables = _page_tables(sets, rows, width, device)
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


@dataclass(frozen=True)
class PrefillCase(Case):
    """The last tokens of two prompts, whose keys lie side by side. The second's start at an odd column."""

    k: int
    length: int  # of each prompt, roughly
    packed: bool  # picks go through the prompt's page table, rather than having its start added

    @property
    def label(self) -> str:
        return f"k={self.k} {self.tokens}x{self.length}"

    def smallest(self) -> "PrefillCase":
        return PrefillCase(512, 4096, self.packed, tokens=2)

    def trial(self, budget: Budget) -> Trial:
        device, rows, each, second = budget.device, self.tokens, self.tokens // 2, self.length - 3
        numbers = torch.arange(rows, dtype=torch.int32, device=device)
        prompts = numbers // each
        starts, lengths = prompts * second, second - each + 1 + numbers % each
        count = int(lengths.sum())
        sets = budget.sets(4 * count, held_bytes=8 * rows * self.length)
        scores = torch.randn(sets, rows, 2 * self.length, device=device)
        tables = _page_tables(sets, 2, self.length, device)
        out = torch.full((sets, rows, self.k), -2, dtype=torch.int32, device=device)

        def kjit(package: Any, i: int) -> Launch:
            paged = {"page_tables": tables[i], "row_to_table": prompts, "page_size": PAGE_SIZE}
            form = paged if self.packed else {"out_offsets": starts}
            return partial(package.topk_select, scores[i], lengths, out[i], row_starts=starts, **form)

        def sglang(i: int) -> Launch:
            module = wrappers("attention.dsv4.topk")
            if self.packed:
                arguments = (scores[i], lengths, tables[i], out[i], PAGE_SIZE)
                return partial(module.topk_transform_packed_v2, *arguments, row_starts=starts, row_to_batch=prompts)
            ragged = partial(module.topk_transform_ragged_v2, scores[i], lengths)
            return partial(ragged, out_offsets=starts, out_indices=out[i], row_starts=starts)

        def reference() -> list[Tensor]:
            windows = torch.cat([scores[0, :each, :second], scores[0, each:, second : 2 * second]])
            if self.packed:
                return [best_slots(windows, lengths, tables[0, prompts], self.k)]
            positions = best_slots(windows, lengths, tables[0, prompts].sort().values, self.k)
            return [torch.where(positions < 0, -1, positions + starts[:, None])]

        return Trial(
            sets=sets,
            kjit=kjit,
            sglang=sglang,
            limits=lambda: limits.read(scores.flatten(1)[:, :count]),
            written=[out[0]],
            reference=reference,
            any_order=True,
        )


@dataclass(frozen=True)
class Bf16Case(Case):
    """Paged top-k of bf16 scores, which SGLang gives to DeepSelect."""

    k: int
    length: int

    @property
    def label(self) -> str:
        return f"k={self.k} {self.tokens}x{self.length}"

    def smallest(self) -> "Bf16Case":
        return Bf16Case(self.k, 4096)

    def trial(self, budget: Budget) -> Trial:
        scores = budget.inputs(self.tokens, self.length)
        lengths = torch.full((self.tokens,), self.length, dtype=torch.int32, device=budget.device)
        tables = _page_tables(len(scores), self.tokens, self.length, budget.device)
        out = lengths.new_full((len(scores), self.tokens, self.k), -2)

        def kjit(package: Any, i: int) -> Launch:
            return partial(package.topk_select, scores[i], lengths, out[i], page_tables=tables[i], page_size=PAGE_SIZE)

        def sglang(i: int) -> Launch:
            select = partial(wrappers("attention.deep_select").topk_page_transform, scores[i], self.k)
            return partial(select, page_table=tables[i], page_size=PAGE_SIZE, end=lengths, output_idx=out[i])

        return Trial(
            sets=len(scores),
            kjit=kjit,
            sglang=sglang,
            limits=lambda: limits.read(scores),
            written=[out[0]],
            reference=lambda: [best_slots(scores[0], lengths, tables[0], self.k)],
            any_order=True,
        )


_ROWS = (1, 8, 32, 128, 512)
_LENGTHS = (4096, 16384, 65536, _WIDE)


def _groups(version: int, large_k: int) -> dict[str, list[Case]]:
    def case(k: int, rows: int, length: int, **options: Any) -> Case:
        return TopkCase(version, k, length, tokens=rows, **options)

    hard = [(large_k, 128, _WIDE), (512, 4, _WIDE), (large_k, 32, 65536), (512, 128, 4096)]
    short = [(512, 1, 4096), (512, 32, 1024), (large_k, 8, 16384), (large_k, 128, 4096)]
    skewed = [(512, 32, _WIDE), (large_k, 128, _WIDE), (large_k, 64, 65536), (512, 256, 131072)]
    between = [(512, 3, 10000), (1024, 16, 32768), (large_k, 64, 100000), (1024, 200, 24000)]
    return {
        "grid": [case(k, rows, length) for k in (512, large_k) for rows in _ROWS for length in _LENGTHS],
        "served": [
            case(k, rows, _CONTEXT, median=median)
            for k in (512, large_k)
            for median in (3000, 12000)
            for rows in (8, 16, 32, 64, 128, 256, 400)
        ],
        "few_long": [
            case(k, rows, length)
            for k in (512, large_k)
            for rows in (1, 2, 4)
            for length in (65536, 131072, _WIDE, 1 << 20)
        ],
        **{scores: [case(*shape, scores=scores) for shape in hard] for scores in ("ramp", "runs", "relu", "uniform")},
        "hostile": [case(2048, rows, _WIDE, scores="hostile") for rows in (1, 32, 128)] if version == 2 else [],
        "ragged": [case(*shape, ragged=True) for shape in hard],
        "skewed": [case(*shape, skewed=True) for shape in skewed],
        "wide": [case(*shape, width=_WIDE) for shape in short],
        "between": [case(*shape) for shape in (*between, (1024, 256, 8192), (512, 48, 131072))],
    }


def _prefill(packed: bool) -> list[Case]:
    lengths = (4096, 8192, 16384, 32768, 65536)
    return [
        PrefillCase(k, length, packed, tokens=rows)
        for k, rows in ((512, 2048), (2048, 2048), (2048, 4096))
        for length in lengths
    ]


_SELECT: dict[str, list[Case]] = {
    "prefill_ragged": _prefill(packed=False),
    "prefill_packed": _prefill(packed=True),
    "bf16": [Bf16Case(k, length, tokens=rows) for k in (512, 2048) for rows in _ROWS for length in _LENGTHS],
}

OPS = (
    Op("topk_v1", _groups(version=1, large_k=1024)),
    Op("topk_v2", _groups(version=2, large_k=2048)),
    Op("topk_select", _SELECT),
)
