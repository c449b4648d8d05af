"""What an op's file provides: cases, which are shapes, and for each a trial, which has tensors."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from .libraries import Library
from .results import KJIT, LIMIT, SGLANG, TORCH

MIB = 1 << 20
GIB = 1 << 30

Launch = Callable[[], object]


@dataclass(frozen=True)
class Budget:
    """Where a trial's tensors live and how many there are."""

    device: str = "cuda"
    max_sets: int = 128
    rotated_bytes: int = 256 * MIB  # several times any L2, so that large cases miss it
    allocated_bytes: int = 8 * GIB  # binds only where most of an input is never read
    cache_bytes: int = 2 * GIB

    def sets(self, read_bytes: int, held_bytes: int = 0) -> int:
        """How many distinct inputs to rotate through, given the size of one."""
        wanted = math.ceil(self.rotated_bytes / read_bytes)
        room = self.allocated_bytes // max(held_bytes, read_bytes)
        return max(1, min(self.max_sets, wanted, room))


# Enough to make a library build and load its kernel.
MINIMAL = Budget(max_sets=1, cache_bytes=MIB)


class Trial(ABC):
    """The tensors of one case, shared by all contenders."""

    read_bytes: int  # of one launch
    arguments: Sequence[tuple[Any, ...]]  # one tuple for each set of inputs

    @abstractmethod
    def launches(self, library: Library) -> list[Launch]:
        """One call for each set of inputs. Raises UnsupportedError."""

    @abstractmethod
    def limits(self) -> list[list[Launch]]:
        """Ways to move the same bytes and compute nothing. The fastest is the card's limit."""

    @abstractmethod
    def count_wrong(self, first_launch: Launch, library: Library) -> int:
        """Runs the first set from a clean state and counts the output elements that are wrong."""

    def bind(self, function: Callable[..., Any], **keywords: object) -> list[Launch]:
        return [partial(function, *arguments, **keywords) for arguments in self.arguments]


class Case(ABC):
    """A shape. Subclasses are frozen dataclasses."""

    @property
    @abstractmethod
    def label(self) -> str: ...

    @abstractmethod
    def smallest(self) -> "Case":
        """A small case that needs the same kernel build. Equal for cases that share one."""

    @abstractmethod
    def trial(self, budget: Budget) -> Trial: ...


@dataclass(frozen=True)
class Op:
    name: str
    function: str  # in the kjit package
    groups: dict[str, Sequence[Case]]  # each gets its own geometric mean
    typical: Case  # for the host call, the disk hit and the cold build
    contenders: tuple[str, ...] = (KJIT, SGLANG, TORCH, LIMIT)
    composite: bool = False  # a peer serves it with the kernels of other ops
