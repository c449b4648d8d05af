"""store_kv_index: K, V and one or two index heads to random slots, against a contiguous copy."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor

from .. import limits
from ..libraries import Library
from ..trial import Budget, Case, Launch, Op, Trial
from .caches import DTYPE, Caches

HEAD_BYTES = 256


def plain_store(
    k: Tensor,
    v: Tensor,
    k_cache: Tensor,
    v_cache: Tensor,
    idx_k: Tensor,
    idx_k_cache: Tensor,
    idx_v: Tensor | None,
    idx_v_cache: Tensor | None,
    slots: Tensor,
    **_: int,
) -> None:
    k_cache[slots] = k
    v_cache[slots] = v
    idx_k_cache[slots] = idx_k
    if idx_v is not None and idx_v_cache is not None:
        idx_v_cache[slots] = idx_v


@dataclass(frozen=True)
class IndexCase(Case):
    kv_heads: int
    has_idx_v: bool
    tokens: int

    @property
    def label(self) -> str:
        index = "idx_kv" if self.has_idx_v else "idx_k"
        return f"{self.kv_heads}x{HEAD_BYTES}B {index} T={self.tokens}"

    def smallest(self) -> "IndexCase":
        return replace(self, kv_heads=4, has_idx_v=False, tokens=1)

    def trial(self, budget: Budget) -> "IndexTrial":
        return IndexTrial(self, budget)


class IndexTrial(Trial):
    def __init__(self, case: IndexCase, budget: Budget) -> None:
        self.case = case
        head = HEAD_BYTES // DTYPE.itemsize
        widths = [case.kv_heads * head] * 2 + [head] * (2 if case.has_idx_v else 1)
        self.read_bytes = case.tokens * sum(widths) * DTYPE.itemsize
        sets = budget.sets(self.read_bytes)
        self.inputs = torch.randn(sets, case.tokens * sum(widths), dtype=DTYPE, device=budget.device)
        self.caches = Caches(widths, sets, case.tokens, budget)
        parts = torch.split(self.inputs, [case.tokens * width for width in widths], dim=1)
        self.rows = [part.view(sets, case.tokens, -1) for part in parts]
        k_cache, v_cache, idx_k_cache, idx_v_cache = [*self.caches.tensors, None][:4]
        self.arguments = [
            (
                k,
                v,
                k_cache,
                v_cache,
                idx_k,
                idx_k_cache,
                rest[0] if rest else None,
                idx_v_cache,
                slots,
            )
            for slots, k, v, idx_k, *rest in zip(self.caches.slots, *self.rows, strict=True)
        ]

    def launches(self, library: Library) -> list[Launch]:
        store = library.function("store_kv_index", plain_store)
        return self.bind(store, num_kv_heads=self.case.kv_heads, head_bytes=HEAD_BYTES)

    def limits(self) -> list[list[Launch]]:
        return limits.copy(self.inputs)

    def count_wrong(self, first_launch: Launch, library: Library) -> int:
        expected = [rows[0].clone() for rows in self.rows]
        self.caches.clear()
        first_launch()
        return self.caches.count_wrong(expected)


OP = Op(
    name="store_kv_index",
    function="store_kv_index",
    groups={
        "grid": [
            IndexCase(4, has_idx_v, tokens) for has_idx_v in (True, False) for tokens in (1, 32, 256, 4096, 16384)
        ],
        "between": [IndexCase(heads, False, tokens) for heads in (1, 4) for tokens in (7, 100, 1500)],
    },
    typical=IndexCase(4, False, 1),
)
