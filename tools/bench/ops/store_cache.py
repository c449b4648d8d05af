"""store_cache: K and V rows to random slots, against a contiguous copy."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor

from .. import limits
from ..libraries import Library
from ..trial import Budget, Case, Launch, Op, Trial
from .caches import DTYPE, Caches


def plain_store(k: Tensor, v: Tensor, k_cache: Tensor, v_cache: Tensor, slots: Tensor) -> None:
    k_cache[slots] = k
    v_cache[slots] = v


@dataclass(frozen=True)
class StoreCase(Case):
    row_bytes: int
    tokens: int

    @property
    def label(self) -> str:
        return f"{self.row_bytes}B T={self.tokens}"

    def smallest(self) -> "StoreCase":
        return replace(self, tokens=1)

    def trial(self, budget: Budget) -> "StoreTrial":
        return StoreTrial(self, budget)


class StoreTrial(Trial):
    def __init__(self, case: StoreCase, budget: Budget) -> None:
        self.read_bytes = 2 * case.tokens * case.row_bytes
        sets = budget.sets(self.read_bytes)
        width = case.row_bytes // DTYPE.itemsize
        self.inputs = torch.randn(sets, 2, case.tokens, width, dtype=DTYPE, device=budget.device)
        self.caches = Caches([width, width], sets, case.tokens, budget)
        self.arguments = [
            (k, v, *self.caches.tensors, slots) for (k, v), slots in zip(self.inputs, self.caches.slots, strict=True)
        ]

    def launches(self, library: Library) -> list[Launch]:
        return self.bind(library.function("store_cache", plain_store))

    def limits(self) -> list[list[Launch]]:
        return limits.copy(self.inputs.flatten(1))

    def count_wrong(self, first_launch: Launch, library: Library) -> int:
        expected = self.inputs[0].clone()
        self.caches.clear()
        first_launch()
        return self.caches.count_wrong(expected.unbind())


OP = Op(
    name="store_cache",
    function="store_cache",
    groups={
        "grid": [
            StoreCase(row_bytes, tokens) for row_bytes in (256, 2048, 8192) for tokens in (1, 32, 256, 4096, 16384)
        ],
        "between": [StoreCase(row_bytes, tokens) for row_bytes in (1024, 2048) for tokens in (7, 100, 1500)],
    },
    typical=StoreCase(2048, 1),
)
