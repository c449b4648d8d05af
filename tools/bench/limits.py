"""The card's limits: moving an op's bytes with no work on them. Each takes one row per set."""

import math
from functools import cache, partial
from pathlib import Path
from typing import Any

import torch

from . import libraries
from .results import KJIT
from .trial import Launch

_LOADS_PER_THREAD = 4  # as in plain_read.cuh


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


@cache
def _read_kernel() -> Any:
    try:
        load_jit = libraries.load(KJIT).function("load_jit")
    except ImportError as error:
        raise libraries.UnsupportedError("needs kjit to compile the plain read") from error
    source = Path(__file__).with_name("plain_read.cuh")
    return load_jit("bench_plain_read", file=str(source), entries=["plain_read"])()


def read(rows: torch.Tensor) -> list[list[Launch]]:
    """A read of fp32 rows that writes nothing, in small blocks and in large ones."""
    launch, sink = _read_kernel().launch, rows.new_empty(1)

    def one(row: torch.Tensor, block: int) -> Launch:
        aligned = row[-int(row.storage_offset()) % 4 :]
        vectors = len(aligned) // 4
        grid = max(1, math.ceil(vectors / (block * _LOADS_PER_THREAD)))
        return partial(launch, aligned, vectors, sink, grid=grid, block=block)

    return [[one(row, block) for row in rows] for block in (128, 512)]
