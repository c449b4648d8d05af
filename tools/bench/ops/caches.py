"""What the ops that write to paged caches share."""

from collections.abc import Sequence

import torch

from ..trial import Budget

DTYPE = torch.bfloat16

_MAX_SLOTS = 1 << 20


class Caches:
    """Zeroed caches with rows of the given widths, and random slots for each set of tokens."""

    def __init__(self, widths: Sequence[int], sets: int, tokens: int, budget: Budget) -> None:
        fitting = budget.cache_bytes // (sum(widths) * DTYPE.itemsize)
        slots = max(min(_MAX_SLOTS, fitting), sets * tokens + 1)
        self.tensors = [torch.zeros(slots, n, dtype=DTYPE, device=budget.device) for n in widths]
        # SGLang takes slot 0 for padding and doesn't write it.
        order = torch.randperm(slots - 1, device=budget.device) + 1
        self.slots = order[: sets * tokens].view(sets, tokens)

    def clear(self) -> None:
        for cache in self.tensors:
            cache.zero_()

    def count_wrong(self, rows: Sequence[torch.Tensor]) -> int:
        """Elements that differ from `rows` in the first set's slots, or from zero elsewhere."""
        wrong = 0
        for cache, expected in zip(self.tensors, rows, strict=True):
            wrong += int((cache[self.slots[0]] != expected.flatten(1)).sum())
            cache[self.slots[0]] = 0
            if cache.any():
                wrong += int(cache.count_nonzero())
        return wrong
