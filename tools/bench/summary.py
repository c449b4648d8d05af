"""Ratios and their means."""

import statistics
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import TypeVar

from .results import KJIT, Cell

Key = TypeVar("Key")


@dataclass(frozen=True)
class Comparison:
    mean: float  # geometric
    worst: float
    worst_case: str
    cells: int


def time_us(cell: Cell, contender: str) -> float | None:
    return cell["results"].get(contender, {}).get("us")


def ratio(cell: Cell, other: str) -> float | None:
    """The other's time over kjit's. A wrong output from kjit earns no ratio."""
    ours, theirs = time_us(cell, KJIT), time_us(cell, other)
    if ours is None or theirs is None or cell["results"][KJIT].get("wrong"):
        return None
    return theirs / ours


def compare(cells: Iterable[Cell], other: str) -> Comparison | None:
    """Over the cells that both sides ran."""
    ratios = [(r, cell["case"]) for cell in cells if (r := ratio(cell, other)) is not None]
    if not ratios:
        return None
    mean = statistics.geometric_mean(r for r, _ in ratios)
    return Comparison(mean, *min(ratios), len(ratios))


def grouped(cells: Iterable[Cell], key: Callable[[Cell], Key]) -> dict[Key, list[Cell]]:
    groups: dict[Key, list[Cell]] = {}
    for cell in cells:
        groups.setdefault(key(cell), []).append(cell)
    return groups


def kjit_failed(cells: Iterable[Cell]) -> bool:
    ours = (cell["results"].get(KJIT, {}) for cell in cells)
    return any("error" in result or result.get("wrong") for result in ours)
