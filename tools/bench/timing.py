"""Times launches on the GPU and calls on the host."""

import itertools
import math
import statistics
import time
from collections.abc import Mapping, Sequence
from typing import Any

import torch

from .gemms import Layer
from .results import Result
from .trial import GIB, Launch

MIN_LAUNCHES = 32
REPLAYS = 11

_WANTED_NOISE = 0.004  # of an op's time behind a GEMM, so that 2% between two ops is over three standard errors
_PATIENCE_US = 150_000  # of replays, after which a noisy case is reported as it is
_CALLS_PER_BATCH = 200  # few enough that the launch queue never fills and blocks the host
_RESERVED_BYTES = 14 * GIB

# PyTorch leaves streams, events and graphs partly untyped.
_cuda: Any = torch.cuda


def launch_count(sets: int) -> int:
    """At least MIN_LAUNCHES, in whole turns, so that no input returns before the others have."""
    return sets * math.ceil(MIN_LAUNCHES / sets)


def _estimate(samples: Sequence[float]) -> Result:
    """The median, and its standard error as a normal distribution's median absolute deviation implies."""
    middle = statistics.median(samples)
    deviation = statistics.median(abs(sample - middle) for sample in samples)
    return {"us": middle, "noise_us": 1.858 * deviation / math.sqrt(len(samples))}


class Timer:
    """Make one before any tensor: it moves the thread to a stream that can be captured."""

    def __init__(self) -> None:
        _cuda.set_stream(_cuda.Stream())
        # Once freed, this block stays with PyTorch's allocator, which cuts every trial's tensors
        # from it with no further cudaMalloc.
        free, _ = _cuda.mem_get_info()
        torch.empty(min(_RESERVED_BYTES, free // 2), dtype=torch.uint8, device="cuda")
        # All graphs share one pool for their temporaries. It lives as long as one of them does.
        self._pool = _cuda.graph_pool_handle()
        any_kernel = torch.ones(256, device="cuda").neg_
        any_kernel()
        self._pool_holder = self._capture([any_kernel])

    def back_to_back(self, launches: Sequence[Launch]) -> Result:
        """Median time per launch, over replays of a graph that rotates through `launches`."""
        count = launch_count(len(launches))
        launches[0]()  # any build or load happens outside the capture
        graph = self._capture(list(itertools.islice(itertools.cycle(launches), count)))
        return {"us": statistics.median(times[0] for times in self._replay([graph])) / count}

    def behind_gemms(self, layers: Sequence[Layer], contenders: Mapping[str, Sequence[Launch]]) -> dict[str, Result]:
        """What each contender's launch adds to a layer, over a graph of the GEMMs alone.

        The graphs take turns, and each difference is taken within a turn, so a drifting clock cancels out.
        """
        for call in (*layers[0].before, *layers[0].after, *layers[0].after_nothing):
            call()  # cuBLAS loads its kernels and takes its workspace outside the capture
        graphs = [self._capture([call for layer in layers for call in (*layer.before, *layer.after_nothing)])]
        for launches in contenders.values():
            calls = [call for layer in layers for call in (*layer.before, launches[layer.inputs], *layer.after)]
            graphs.append(self._capture(calls))
        turns: list[list[float]] = []
        while True:
            turns += self._replay(graphs)
            added = zip(*([(us - alone) / len(layers) for us in others] for alone, *others in turns), strict=True)
            found = dict(zip(contenders, map(_estimate, added), strict=True))
            steady = all(result["noise_us"] <= _WANTED_NOISE * result["us"] for result in found.values())
            if steady or sum(map(sum, turns)) > _PATIENCE_US:
                return found

    def host(self, launch: Launch) -> Result:
        """Median time that the calling thread spends in one call."""
        batches = []
        for _ in range(REPLAYS):
            self.wait()
            start = time.perf_counter()
            for _ in range(_CALLS_PER_BATCH):
                launch()
            batches.append(time.perf_counter() - start)
        self.wait()
        return {"us": statistics.median(batches) * 1e6 / _CALLS_PER_BATCH}

    def wait(self) -> None:
        _cuda.synchronize()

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

    def _replay(self, graphs: Sequence[Any]) -> list[list[float]]:
        """Each graph's time in µs, in each of REPLAYS turns."""
        events = []
        # The replays queue up behind an untimed turn, so the GPU doesn't wait for the host.
        for graph in [*graphs] * (1 + REPLAYS):
            graph.replay()
            events.append(_cuda.Event(enable_timing=True))
            events[-1].record()
        self.wait()
        times = [1e3 * a.elapsed_time(b) for a, b in itertools.pairwise(events[len(graphs) - 1 :])]
        return [times[start : start + len(graphs)] for start in range(0, len(times), len(graphs))]
