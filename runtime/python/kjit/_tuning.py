"""Choosing the values of a template's tunable parameters by timing them."""

import sys
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, TypeAlias

from . import _native
from ._specialization import Specialization
from ._typed_ops import Op

TrialStatus: TypeAlias = Literal["timed", "refused", "not built", "not launched", "wrong"]


class Trial(NamedTuple):
    """How one candidate did: the time of one call, or else the reason why it has none."""

    spec: Specialization
    status: TrialStatus
    microseconds: float
    reason: str


@dataclass(frozen=True)
class Tuning:
    """One example's result. `str` gives it as a table.

    Attributes:
        winner: The one that is recorded, which is another rank's choice if that came first.
        bucket: Each size rounded up to a power of two, such as "rows=4096".
        trials: This tuning's best, then the rest by time. Empty if the bucket had a winner already.
    """

    winner: Specialization
    bucket: str
    microseconds: float
    trials: list[Trial] = field(repr=False)
    _table: str = field(repr=False)

    def __str__(self) -> str:
        return self._table


def tune(
    op: Op,
    examples: Iterable[tuple[object, ...]],
    *,
    tolerance: float | None = None,
    again: bool = False,
    quiet: bool = False,
) -> list[Tuning]:
    """Finds and records the fastest candidate for each example, and leaves its tensors as they were.

    Later calls of the op, here or wherever the cache goes, take the nearest example's winner.

    Args:
        examples: The arguments of a call, as a tuple each.
        tolerance: How far a candidate's floats may lie from the default's, relatively. None goes by
            the dtype, and infinity checks nothing.
        again: Tunes even where a winner is recorded, and replaces it.
        quiet: Leaves out the progress bar and the tables, which are shown if stderr is a terminal.
    """
    if not isinstance(op, Op):
        raise TypeError(f"tune: op has type {type(op).__name__}, expected the result of kjit.op")
    calls = list(examples)
    if not all(isinstance(call, tuple) for call in calls):
        raise TypeError("tune: each example is a tuple of a call's arguments, as in [(x, 0.5)]")

    tunings = []
    for winner, bucket, microseconds, rows, table in _native.tune(op._op, calls, tolerance, bool(again), bool(quiet)):
        trials = [Trial(Specialization(row[0]), *row[1:]) for row in rows]
        tunings.append(Tuning(Specialization(winner), bucket, microseconds, trials, table))
    if not quiet and sys.stderr is not None and sys.stderr.isatty():
        print(*tunings, sep="\n", file=sys.stderr)
    return tunings
