"""The card's limits: moving an op's bytes with no work on them. Each takes a tensor whose first axis counts sets."""

import math
from functools import cache, partial
from pathlib import Path
from typing import Any

import torch

from .trial import Launch

_LOADS_PER_THREAD = 4  # as in plain_read.cuh


def copy(sources: torch.Tensor) -> list[list[Launch]]:
    """A contiguous copy, by the driver and by a kernel. Which is faster depends on the size."""
    words = sources.flatten(1).view(torch.int32)
    pairs = list(zip(torch.empty_like(words), words, strict=True))
    return [
        [partial(target.copy_, source) for target, source in pairs],
        [partial(torch.bitwise_not, source, out=target) for target, source in pairs],
    ]


def in_place(inputs: torch.Tensor, traffic: float) -> list[list[Launch]]:
    """A negation in place, whose reads and writes add up to `traffic` times the size of a set."""
    rows = inputs.new_empty(len(inputs), round(inputs[0].numel() * traffic / 2)).normal_()
    return [[row.neg_ for row in rows]]


@cache
def _read_kernel() -> Any:
    import kjit

    source = Path(__file__).with_name("plain_read.cuh")
    return kjit.load_jit("bench_plain_read", file=str(source), entries=["plain_read"])()


def read(inputs: torch.Tensor) -> list[list[Launch]]:
    """A read that writes nothing, in small blocks and in large ones."""
    rows = inputs.flatten(1).view(torch.float32)
    launch, sink = _read_kernel().launch, rows.new_empty(1)

    def one(row: torch.Tensor, block: int) -> Launch:
        aligned = row[-int(row.storage_offset()) % 4 :]
        vectors = len(aligned) // 4
        grid = max(1, math.ceil(vectors / (block * _LOADS_PER_THREAD)))
        return partial(launch, aligned, vectors, sink, grid=grid, block=block)

    return [[one(row, block) for row in rows] for block in (128, 512)]
