"""The card's limits: moving an op's bytes with no work on them. Each takes one row per set."""

from functools import partial

import torch

from .trial import Launch


def copy(sources: torch.Tensor) -> list[list[Launch]]:
    """A contiguous copy, by the driver and by a kernel. Which is faster depends on the size."""
    words = sources.view(torch.int32)
    pairs = list(zip(torch.empty_like(words), words, strict=True))
    return [
        [partial(target.copy_, source) for target, source in pairs],
        [partial(torch.bitwise_not, source, out=target) for target, source in pairs],
    ]


def in_place(rows: torch.Tensor) -> list[list[Launch]]:
    """A negation in place."""
    return [[row.neg_ for row in rows]]
