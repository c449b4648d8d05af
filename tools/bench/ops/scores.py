"""Scores for top-k. Each function returns fp32 of the given shape, rows along the last axis."""

from collections.abc import Callable

import torch
from torch import Tensor

Shape = tuple[int, ...]

_RUN_LENGTH = 64
_BITS_OF_ONE = 0x3F800000


def normal(shape: Shape, k: int, device: str) -> Tensor:
    return torch.randn(shape, device=device)


def uniform(shape: Shape, k: int, device: str) -> Tensor:
    """The largest scores crowd together, where those of a normal row thin out."""
    return torch.rand(shape, device=device)


def ramp(shape: Shape, k: int, device: str) -> Tensor:
    """A rise with noise on it, as when recent tokens score higher."""
    return torch.randn(shape, device=device).add_(torch.linspace(0, 8, shape[-1], device=device))


def runs(shape: Shape, k: int, device: str) -> Tensor:
    """Runs of similar values, which make a sample of the row less telling."""
    *outer, length = shape
    levels = torch.randn(*outer, -(-length // _RUN_LENGTH), device=device)
    spread = levels.repeat_interleave(_RUN_LENGTH, dim=-1)[..., :length]
    return torch.randn(shape, device=device).mul_(0.01).add_(spread)


def relu(shape: Shape, k: int, device: str) -> Tensor:
    """About k / 2 positives among zeros, so the threshold is one huge tie."""
    is_zero = torch.rand(shape, device=device) >= k / 2 / shape[-1]
    return torch.randn(shape, device=device).abs_().masked_fill_(is_zero, 0)


def hostile(shape: Shape, k: int, device: str) -> Tensor:
    """kjit's worst case. The first scores that its filter samples are huge, and the rest are crowds within crowds."""
    floats_below_one = torch.tensor([0, 1, 1 << 10, 1 << 20, 1 << 29], dtype=torch.int32, device=device)
    crowds = torch.randint(len(floats_below_one), shape, dtype=torch.int32, device=device)
    scores = (_BITS_OF_ONE - floats_below_one[crowds]).view(torch.float32)
    # As `take_samples` in kernels/topk/filter.cuh chooses them, at each stride. These are enough to set the bar, and
    # fewer than k.
    for shift in range(5, 11):
        index = torch.arange(min(k // 16, shape[-1] >> shift), device=device)
        scores[..., index << shift | (index * index * 0x9E3779B9 & 0xFFFFFFFF) >> 32 - shift] = 1e30
    return scores


GENERATORS: dict[str, Callable[[Shape, int, str], Tensor]] = {
    generator.__name__: generator for generator in (normal, uniform, ramp, runs, relu, hostile)
}
