"""The GEMMs that surround an op in a model's layers.

They have the op's real widths, but their other dimension is small. An op is charged the difference between two
graphs, and a full prefill GEMM varies by more than the whole op takes.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, partial

import torch
from torch import Tensor

from .trial import DTYPE, MIB, Launch, Trial

_MIN_LAYERS, _MAX_LAYERS = 4, 32
_MAX_DECODE_TOKENS = 256
_DECODE_DEPTH, _PREFILL_DEPTH = 1024, 128
_MAX_WEIGHT_ELEMENTS = 16 * MIB // DTYPE.itemsize
_UNRELATED_WIDTH = 4096  # of the GEMM before an op whose input no GEMM writes


@dataclass(frozen=True)
class Layer:
    inputs: int  # which of the trial's sets the op takes
    before: Sequence[Launch]  # writes the op's input
    after: Sequence[Launch]  # reads its output
    # Stands for `after` where the op is left out. The op's output would then be cold, so this reads its input.
    after_nothing: Sequence[Launch]


@cache
def _weights(device: torch.device) -> Tensor:
    """Two matrices for each layer. No layer shares one, so a replay pushes all that the last one read out of L2."""
    return torch.randn(_MAX_LAYERS, 2, _MAX_WEIGHT_ELEMENTS, dtype=DTYPE, device=device)


def _linear(x: Tensor, weights: Tensor, out: Tensor) -> Launch:
    matrix = weights[: x.shape[1] * out.shape[1]].view(out.shape[1], x.shape[1])
    return partial(torch.mm, x, matrix.t(), out=out)


def layers(trial: Trial) -> list[Layer]:
    device, sources = trial.written[0].device, trial.source
    if sources is None:
        sources = torch.empty(trial.sets, 1, _UNRELATED_WIDTH, dtype=DTYPE, device=device)
    _, tokens, width = sources.shape
    depth = _DECODE_DEPTH if tokens <= _MAX_DECODE_TOKENS else _PREFILL_DEPTH
    depth = min(depth, 1 << int(math.log2(_MAX_WEIGHT_ELEMENTS / width)))
    hidden = torch.randn(tokens, depth, dtype=DTYPE, device=device) / math.sqrt(depth)
    sink = torch.empty_like(hidden)
    # Logits leave their GEMM in 16 bits, and are then widened.
    narrow = None if sources.dtype == DTYPE else torch.empty_like(sources[0], dtype=DTYPE)

    def layer(index: int) -> Layer:
        inputs = index % trial.sets
        source, (first, second) = sources[inputs], _weights(device)[index]
        before = [_linear(hidden, first, source if narrow is None else narrow)]
        if narrow is not None:
            before.append(partial(source.copy_, narrow))
        if trial.result is None:
            return Layer(inputs, before, [], [])
        result = trial.result[inputs]
        unchanged = source[:, : result.shape[1]]
        return Layer(inputs, before, [_linear(result, second, sink)], [_linear(unchanged, second, sink)])

    return [layer(index) for index in range(max(_MIN_LAYERS, min(_MAX_LAYERS, trial.sets)))]
