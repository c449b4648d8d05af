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


def ratio(cell: Cell, other: str) -> float | None:
    """The other's time over kjit's. An op that adds nothing to its GEMMs has no ratio."""
    ours, theirs = (cell["results"].get(name, {}).get("us", 0) for name in (KJIT, other))
    return theirs / ours if ours > 0 and theirs > 0 else None


def ratios(cells: Iterable[Cell], other: str) -> list[tuple[float, str]]:
    """With its case, for each cell that both sides ran and kjit got right."""
    return [(r, cell["case"]) for cell in cells if (r := ratio(cell, other)) and not cell["results"][KJIT].get("wrong")]


def compare(cells: Iterable[Cell], other: str) -> Comparison | None:
    found = ratios(cells, other)
    if not found:
        return None
    return Comparison(statistics.geometric_mean(r for r, _ in found), *min(found), len(found))


def grouped(cells: Iterable[Cell], key: Callable[[Cell], Key]) -> dict[Key, list[Cell]]:
    groups: dict[Key, list[Cell]] = {}
    for cell in cells:
        groups.setdefault(key(cell), []).append(cell)
    return groups


def kjit_failed(cells: Iterable[Cell]) -> bool:
    ours = (cell["results"].get(KJIT, {}) for cell in cells)
    return any("error" in result or result.get("wrong") for result in ours)
