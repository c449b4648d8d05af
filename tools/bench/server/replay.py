"""Times the decode graph inside the scheduler, between CUDA events and with no profiler."""

from collections.abc import Callable
from typing import Any

import torch

_STEP = 8  # of the reply, by which all of a batch's requests are decoding
_SAMPLES = 3
_REPLAYS = 30
_EMPTY_NODES = 500


def _replay_us(graph: Any) -> list[float]:
    """The first sample is dropped: it warms the clocks, and gets the host ahead of the GPU."""
    marks = [torch.cuda.Event(enable_timing=True) for _ in range(_SAMPLES + 1)]
    for mark in marks:
        for _ in range(_REPLAYS):
            graph.replay()
        mark.record()
    marks[-1].synchronize()
    return [marks[i].elapsed_time(marks[i + 1]) * 1000 / _REPLAYS for i in range(_SAMPLES)]


def node_us() -> float:
    """What a trivial kernel in a graph costs this process. If two servers differ here, it is not in their kernels."""
    x = torch.zeros(1, device="cuda")
    x.add_(1)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph, capture_error_mode="thread_local"):
        for _ in range(_EMPTY_NODES):
            x.add_(1)
    return min(_replay_us(graph)) / _EMPTY_NODES


def time_next_batch(runner: Any, batch: int, report: Callable[[list[float]], None]) -> None:
    """Repeats one step of the next batch of that size. With the same inputs it rewrites the same results."""
    execute, steps = type(runner).execute, 0

    def execute_and_time(forward_batch: Any, *args: Any, **kwargs: Any) -> Any:
        nonlocal steps
        output = execute(runner, forward_batch, *args, **kwargs)
        steps += forward_batch.batch_size == batch
        if steps == _STEP:
            del runner.execute
            report(_replay_us(runner.backend._graphs[runner._replay_graph_key]))
        return output

    runner.execute = execute_and_time
