"""Top-k with the page-table transform, against a plain read of the scores."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import torch
from torch import Tensor

from .. import limits
from ..libraries import Library, UnsupportedError
from ..results import CONTENDERS, KJIT, TORCH
from ..trial import Budget, Case, Launch, Op, Trial
from .scores import GENERATORS

PAGE_SIZE = 64

_WIDE = 262144
_SHORT = 4096
_PAST_THE_END = 1e30  # would be picked by a kernel that read it


def to_slots(positions: Tensor, page_tables: Tensor) -> Tensor:
    return page_tables.gather(1, positions // PAGE_SIZE) * PAGE_SIZE + positions % PAGE_SIZE


def _within(lengths: Tensor, count: int) -> Tensor:
    return torch.arange(count, device=lengths.device) < lengths[:, None]


def plain_topk(scores: Tensor, lengths: Tensor, page_tables: Tensor, out: Tensor, _: int) -> None:
    k = out.shape[1]
    positions = torch.where(_within(lengths, scores.shape[1]), scores, -torch.inf).topk(k).indices
    out.copy_(torch.where(_within(lengths, k), to_slots(positions, page_tables), -1))


@dataclass(frozen=True)
class TopkCase(Case):
    version: int
    k: int
    rows: int
    length: int
    scores: str = "normal"  # a key of GENERATORS
    ragged: bool = False  # lengths are uniform from 1 to `length`
    skewed: bool = False  # one row has `length`, and the rest are uniform from 1 to _SHORT
    width: int = 0  # of the buffer, if more than `length`

    @property
    def label(self) -> str:
        return f"k={self.k} {self.rows}x{self.length}"

    def smallest(self) -> "TopkCase":
        return TopkCase(self.version, self.k if self.version == 1 else 512, rows=1, length=4096)

    def trial(self, budget: Budget) -> "TopkTrial":
        return TopkTrial(self, budget)


class TopkTrial(Trial):
    def __init__(self, case: TopkCase, budget: Budget) -> None:
        self.case = case
        device, rows, width = budget.device, case.rows, max(case.width, case.length)
        shortest = 1 if case.ragged else case.length
        self.lengths = torch.randint(shortest, case.length + 1, (rows,), dtype=torch.int32, device=device)
        if case.skewed:
            self.lengths.random_(1, min(_SHORT, case.length) + 1)
            self.lengths[rows * 2 // 3] = case.length
        self.read_bytes = 4 * int(self.lengths.sum())
        sets = budget.sets(self.read_bytes, held_bytes=4 * rows * width)
        self.scores = GENERATORS[case.scores]((sets, rows, case.length), case.k, device)
        if case.ragged or case.skewed:
            self.scores.masked_fill_(~_within(self.lengths, case.length), _PAST_THE_END)
        if width > case.length:
            self.scores = torch.nn.functional.pad(self.scores, (0, width - case.length), value=_PAST_THE_END)
        pages = -(-width // PAGE_SIZE)
        self.page_tables = torch.rand(sets, rows, pages, device=device).argsort().int()
        self.out = torch.empty(sets, rows, case.k, dtype=torch.int32, device=device)
        self.arguments = [
            (scores, self.lengths, page_tables, out, PAGE_SIZE)
            for scores, page_tables, out in zip(self.scores, self.page_tables, self.out, strict=True)
        ]

    def launches(self, library: Library) -> list[Launch]:
        if self.case.scores == "hostile" and library.name not in (KJIT, TORCH):
            raise UnsupportedError("these scores are built against kjit")
        if self.case.version == 1 or library.name == TORCH:
            return self.bind(library.function("topk_transform_512", plain_topk))
        # A server plans once per step for all its layers, so the plan isn't timed with the kernel.
        plan = library.function("plan_topk_v2")(self.lengths)
        topk = library.function("topk_transform_512_v2")
        return [partial(topk, *arguments, plan) for arguments in self.arguments]

    def limits(self) -> list[list[Launch]]:
        return limits.read(self.scores.flatten(1)[:, : self.read_bytes // 4])

    @cached_property
    def _ranking(self) -> tuple[Tensor, Tensor, Tensor]:
        """The first set's scores, and the values and positions of their stable sort's first k."""
        length, k = self.case.length, self.case.k
        scores = torch.where(_within(self.lengths, length), self.scores[0, :, :length], -torch.inf)
        values, positions = scores.sort(stable=True, descending=True)
        return scores, values[:, :k].clone(), positions[:, :k].clone()

    def count_wrong(self, first_launch: Launch, library: Library) -> int:
        """Counts the picks that are missing. Only kjit promises which of equal scores it picks."""
        self.out[0].fill_(-2)
        first_launch()
        scores, best_values, best_positions = self._ranking
        length = self.case.length
        out, due = self.out[0].long(), _within(self.lengths, self.case.k)
        bad_padding = ((out != -1) & ~due).sum()

        inverse_tables = self.page_tables[0].argsort()
        mapped = due & (out >= 0) & (out < inverse_tables.shape[1] * PAGE_SIZE)
        positions = to_slots(torch.where(mapped, out, 0), inverse_tables)
        # `length` stands for any pick that is no position of its row, or repeats another.
        positions = torch.where(mapped & (positions < self.lengths[:, None]), positions, length)
        positions = positions.sort().values
        positions[:, 1:].masked_fill_(positions[:, 1:] == positions[:, :-1], length)
        valid = positions < length
        values = scores.gather(1, positions.clamp(max=length - 1))

        last = due.sum(1, keepdim=True) - 1
        threshold = best_values.gather(1, last)
        tied = valid & (values == threshold)
        if library.name == KJIT:
            tied &= positions <= best_positions.gather(1, last)
        ties_due = (due & (best_values == threshold)).sum(1)
        right = (valid & (values > threshold)).sum() + tied.sum(1).minimum(ties_due).sum()
        return int(due.sum() - right + bad_padding)


def _groups(version: int, large_k: int) -> dict[str, Sequence[Case]]:
    case = partial(TopkCase, version)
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


V1 = Op(
    name="topk_v1",
    function="topk_transform_512",
    groups=_groups(version=1, large_k=1024),
    typical=TopkCase(1, 512, 1, 4096),
)
V2 = Op(
    name="topk_v2",
    function="topk_transform_512_v2",
    groups=_groups(version=2, large_k=2048),
    typical=TopkCase(2, 512, 1, 4096),
    contenders=CONTENDERS,
)
