"""Times launches on the GPU and calls on the host."""

import itertools
import math
import statistics
import time
from collections.abc import Sequence
from typing import Any

import torch

from .trial import GIB, Launch

MIN_LAUNCHES = 32
REPLAYS = 11

_CALLS_PER_BATCH = 200  # few enough that the launch queue never fills and blocks the host
_RESERVED_BYTES = 14 * GIB

# PyTorch leaves streams, events and graphs partly untyped.
_cuda: Any = torch.cuda


def launch_count(sets: int) -> int:
    """At least MIN_LAUNCHES, in whole turns, so that no input returns before the others have."""
    return sets * math.ceil(MIN_LAUNCHES / sets)


def _seconds(launch: Launch) -> float:
    torch.cuda.synchronize()
    start = time.perf_counter()
    launch()
    torch.cuda.synchronize()
    return time.perf_counter() - start


def affordable_count(launch: Launch, seconds: float) -> int:
    """The launches per graph, up to MIN_LAUNCHES, whose replays take about that long."""
    return max(1, min(MIN_LAUNCHES, int(seconds / REPLAYS / _seconds(launch))))


class Timer:
    """Make one before any tensor: it moves the thread to a stream that can be captured."""

    def __init__(self) -> None:
        _cuda.set_stream(_cuda.Stream())
        # Once freed, this block stays with PyTorch's allocator, which cuts every trial's tensors
        # from it with no further cudaMalloc.
        free, _ = torch.cuda.mem_get_info()
        torch.empty(min(_RESERVED_BYTES, free // 2), dtype=torch.uint8, device="cuda")

        self.plain_kernel: Launch = torch.ones(256, device="cuda").neg_
        self.plain_kernel()
        self._events = [_cuda.Event(enable_timing=True) for _ in range(REPLAYS + 1)]
        # All graphs share one pool for their temporaries. It lives as long as one of them does.
        self._pool = _cuda.graph_pool_handle()
        self._pool_holder = self._capture([self.plain_kernel])

    def kernel_us(self, launches: Sequence[Launch], behind: bool = False, count: int = 0) -> float:
        """Median time per launch, over replays of a graph that rotates through `launches`.

        With `behind`, a small PyTorch kernel precedes each launch, and the time is the pair's.
        """
        count = count or launch_count(len(launches))
        launches[0]()  # any build or load happens outside the capture
        calls = list(itertools.islice(itertools.cycle(launches), count))
        if behind:
            calls = [call for launch in calls for call in (self.plain_kernel, launch)]
        graph = self._capture(calls)
        # The replays queue up behind an untimed one, so the GPU doesn't wait for the host.
        for event in self._events:
            graph.replay()
            event.record()
        torch.cuda.synchronize()
        times_ms: list[float] = [a.elapsed_time(b) for a, b in itertools.pairwise(self._events)]
        return statistics.median(times_ms) * 1e3 / count

    def host_us(self, launch: Launch) -> float:
        """Median time that the calling thread spends in one call."""
        launch()
        batches = []
        for _ in range(REPLAYS):
            torch.cuda.synchronize()
            start = time.perf_counter()
            for _ in range(_CALLS_PER_BATCH):
                launch()
            batches.append(time.perf_counter() - start)
        torch.cuda.synchronize()
        return statistics.median(batches) * 1e6 / _CALLS_PER_BATCH

    def _capture(self, calls: Sequence[Launch]) -> Any:
        # torch.cuda.graph would empty the allocator's cache at every capture.
        graph = _cuda.CUDAGraph()
        graph.capture_begin(pool=self._pool)
        try:
            for call in calls:
                call()
        finally:
            graph.capture_end()
        return graph
