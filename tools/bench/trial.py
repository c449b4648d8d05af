"""What an op's file provides: cases, which are shapes, and for each a trial, which has tensors and calls."""

import importlib
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import torch
from torch import Tensor

from .results import KJIT

MIB = 1 << 20
GIB = 1 << 30

DTYPE = torch.bfloat16

TOKENS = (1, 32, 256, 4096, 16384)
ODD_TOKENS = (7, 100, 1500)  # between the sizes that kernels are tuned on

Launch = Callable[[], object]

_MAX_SLOTS = 1 << 20
_BITS = {1: torch.int8, 2: torch.int16, 4: torch.int32, 8: torch.int64}


def apart(sets: Tensor) -> list[Tensor]:
    """Each set in an allocation of its own, so that reading a short one doesn't bring its neighbors into L2."""
    return [one.clone() for one in sets]


@dataclass(frozen=True)
class Budget:
    """Makes a trial's tensors. Their first axis counts the sets of inputs that a graph rotates through."""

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

    def inputs(self, *shape: int, dtype: torch.dtype = DTYPE) -> Tensor:
        sets = self.sets(math.prod(shape) * dtype.itemsize)
        return torch.randn(sets, *shape, dtype=dtype, device=self.device)

    def norm_weights(self, *shape: int) -> Tensor:
        return (1 + 0.1 * torch.randn(shape, device=self.device)).to(DTYPE)

    def caches(
        self, widths: Sequence[int], sets: int, tokens: int, dtype: torch.dtype = DTYPE
    ) -> tuple[list[Tensor], list[Tensor]]:
        """Zeroed caches with rows of the given widths, and distinct random slots for each set."""
        fitting = self.cache_bytes // (sum(widths) * dtype.itemsize)
        rows = max(min(_MAX_SLOTS, fitting), sets * tokens + 1)
        # SGLang takes slot 0 for padding and doesn't write it.
        slots = torch.randperm(rows - 1, device=self.device)[: sets * tokens] + 1
        caches = [torch.zeros(rows, width, dtype=dtype, device=self.device) for width in widths]
        return caches, apart(slots.view(sets, tokens))


# Enough to make a library build and load its kernel.
MINIMAL = Budget(max_sets=1, cache_bytes=MIB)


@dataclass(frozen=True, kw_only=True)
class Trial:
    """The tensors of one case, which all contenders share, and each one's call on a given set of them."""

    sets: int
    kjit: Callable[[Any, int], Launch]  # takes the package first
    sglang: Callable[[int], Launch] | None
    # Ways to move the same bytes and compute nothing. The fastest is the card's limit.
    limits: Callable[[], list[list[Launch]]] = list

    written: Sequence[Tensor]  # all that a call on the first set may change
    clobbered: Sequence[Tensor] = ()  # inputs of the first set that only SGLang's call overwrites
    reference: Callable[[], list[Tensor]] | None = None  # what `written` must become, where SGLang's call can't tell
    any_order: bool = False  # a row's values may come in any order

    source: Tensor | None = None  # [sets, tokens, width]: the input that a GEMM writes in a model
    result: Tensor | None = None  # likewise, the output that the next GEMM reads

    def launches(self, contender: str) -> list[Launch]:
        """A call for each set, or none if the contender sits this case out. Nothing is built yet."""
        if contender == KJIT:
            package = importlib.import_module("kjit")
            return [self.kjit(package, i) for i in range(self.sets)]
        return [self.sglang(i) for i in range(self.sets)] if self.sglang else []

    def expected(self) -> list[Tensor]:
        """What a call on the first set must leave in `written`, which is left as it was."""
        if self.reference:
            return self.reference()
        assert self.sglang
        changed = [*self.written, *self.clobbered]
        before = [tensor.clone() for tensor in changed]
        self.sglang(0)()
        after = [tensor.clone() for tensor in self.written]
        for tensor, original in zip(changed, before, strict=True):
            tensor.copy_(original)
        return after

    def count_wrong(self, expected: Sequence[Tensor]) -> int:
        """The elements of `written` whose bits are not the expected ones."""
        wrong = 0
        for pair in zip(self.written, expected, strict=True):
            ours, theirs = (x.view(_BITS[x.element_size()]) for x in pair)
            if self.any_order:
                ours, theirs = ours.sort().values, theirs.sort().values
            if not torch.equal(ours, theirs):
                wrong += int((ours != theirs).count_nonzero())
        return wrong


@dataclass(frozen=True)
class Case(ABC):
    """A shape."""

    tokens: int = field(default=1, kw_only=True)

    @property
    @abstractmethod
    def label(self) -> str: ...

    @abstractmethod
    def trial(self, budget: Budget) -> Trial: ...

    def smallest(self) -> "Case":
        """A small case that needs the same builds."""
        return replace(self, tokens=1)

    def parts(self) -> list["Case"]:
        """Where SGLang takes several kernels, a case for each, so that they can be built at once."""
        return []


def over(tokens: Sequence[int], *models: Case) -> list[Case]:
    return [replace(model, tokens=count) for model in models for count in tokens]


@dataclass(frozen=True)
class Op:
    name: str
    groups: dict[str, list[Case]]  # each gets its own geometric mean

    @property
    def typical(self) -> Case:
        """For the host call, the disk hit and the cold build."""
        return next(iter(self.groups.values()))[0]
