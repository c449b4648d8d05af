"""Tunes one kernel's 32 candidates from cold with kjit and Triton, and holds kjit's winners to an exhaustive timing.

    PYTHONPATH=build/python python3 -m tools.bench.tuning

It needs a GPU, PyTorch and Triton. Both caches start empty. Each side's start-up is paid beforehand, on another kernel.
"""

import itertools
import os
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
import triton
import triton.language as tl

import kjit

CANDIDATES = {"warps": (4, 2, 8, 16), "unroll": (1, 2, 4, 8), "per_block": (1, 2)}
CHOICES = [dict(zip(CANDIDATES, values, strict=True)) for values in itertools.product(*CANDIDATES.values())]
WIDTH = 4096
ROWS = (1024, 16, 256, 4096)  # The first is the one that is tuned from cold.
CALLS, REPLAYS = 20, 15


def triton_norm(x, y, rows, n, width: tl.constexpr, turns: tl.constexpr):  # type: ignore[no-untyped-def]
    for turn in range(turns):
        row = tl.program_id(0) * turns + turn
        if row < rows:
            squares = tl.zeros([width], tl.float32)
            for start in range(0, n, width):
                at = start + tl.arange(0, width)
                tile = tl.load(x + row * n + at, at < n, 0.0)
                squares += tile * tile
            scale = tl.rsqrt(tl.sum(squares) / n + 1e-6)
            for start in range(0, n, width):
                at = start + tl.arange(0, width)
                tl.store(y + row * n + at, tl.load(x + row * n + at, at < n) * scale, at < n)


def triton_zero(y):  # type: ignore[no-untyped-def]  # Triton reads annotations
    tl.store(y, 0.0)


def seconds_to_result(work: Callable[[], object], x: torch.Tensor, y: torch.Tensor) -> float:
    y.zero_()
    torch.cuda.synchronize()
    start = time.perf_counter()
    work()
    torch.cuda.synchronize()
    seconds = time.perf_counter() - start
    torch.testing.assert_close(y, x * (x.square().mean(1, keepdim=True) + 1e-6).rsqrt())
    return seconds


def time_all(template: kjit.Template, x: torch.Tensor, y: torch.Tensor) -> dict[str, float]:
    """Each candidate's median microseconds, by PyTorch's graphs and events, and with none dropped early."""
    graphs = {}
    stream = torch.cuda.Stream()
    for choice in CHOICES:
        spec, graph = template(**choice), torch.cuda.CUDAGraph()
        with torch.cuda.stream(stream):
            graph.capture_begin()
            for _ in range(CALLS):
                spec.launch(x, y, *x.shape, grid=-(-len(x) // choice["per_block"]), block=32 * choice["warps"])
            graph.capture_end()
        graphs[repr(spec)] = graph
    samples: dict[str, list[float]] = {name: [] for name in graphs}
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    for _, (name, graph) in itertools.product(range(REPLAYS), graphs.items()):
        graph.replay()
        start.record()
        graph.replay()
        end.record()
        end.synchronize()
        samples[name].append(start.elapsed_time(end) * 1000 / CALLS)
    return {name: statistics.median(times) for name, times in samples.items()}


def compare_calls(ops: dict[str, kjit.Op], x: torch.Tensor, y: torch.Tensor) -> None:
    """The host's time for a call, in bursts that are too short to fill the GPU's queue."""
    burst = 200
    samples: dict[str, list[float]] = {name: [] for name in ops}
    for _, (name, op) in itertools.product(range(50), ops.items()):
        torch.cuda.synchronize()
        start = time.perf_counter()
        for _ in range(burst):
            op(x, y)
        samples[name].append((time.perf_counter() - start) * 1e6 / burst)
    print(", ".join(f"{name} call: {statistics.median(times):.2f} us" for name, times in samples.items()), flush=True)


def declare(params: list[kjit.Param], tuned_by: list[str]) -> kjit.Op:
    file, entry = Path(__file__).with_name("norm_rows.cuh"), "norm_rows<{warps}, {unroll}, {per_block}>"
    template = kjit.load_jit("norm", file=file, entries=[entry], params=params, tuned_by=tuned_by)
    signature = "x: fp32[rows, n], y: fp32[rows, n] mut"
    return kjit.op(template, signature, args="x, y, rows, n", grid="cdiv(rows, {per_block})", block="32 * {warps}")


def tune_with_kjit(tensors: list[Any]) -> float:
    kjit.load_jit("idle", source="__global__ void idle() {}", entries=["idle"])().launch(grid=1, block=1)
    norm = declare([kjit.integer(name, tunable=values) for name, values in CANDIDATES.items()], ["rows"])
    results: list[kjit.Tuning] = []

    def tune_and_call() -> None:
        results.extend(kjit.tune(norm, tensors[:1], quiet=True))
        norm(*tensors[0])

    seconds = seconds_to_result(tune_and_call, *tensors[0])
    print(f"{results[0]}\nkjit: {seconds:.2f} s, with {kjit.stats()['compiles'] - 1} compiles", flush=True)
    for result, (x, y) in zip(results + kjit.tune(norm, tensors[1:], quiet=True), tensors, strict=True):
        times = time_all(norm.template, x, y)
        won, best, default = times[repr(result.winner)], min(times.values()), times[repr(norm.template())]
        print(f"{result.bucket}: winner {won:.2f} us, {won / best - 1:.1%} over the best; default {default:.2f} us")
    fixed = declare([kjit.integer(name, default=value) for name, value in CHOICES[0].items()], [])
    compare_calls({"tuned": norm, "untuned": fixed}, *tensors[1])
    return seconds


def tune_with_triton(x: torch.Tensor, y: torch.Tensor) -> float:
    triton.jit(triton_zero)[(1,)](y)
    configs = [
        triton.Config(
            {"width": 32 * each["warps"] * each["unroll"], "turns": each["per_block"]}, num_warps=each["warps"]
        )
        for each in CHOICES
    ]
    kernel = triton.autotune(configs, key=["rows"])(triton.jit(triton_norm))
    return seconds_to_result(lambda: kernel[lambda meta: (triton.cdiv(len(x), meta["turns"]),)](x, y, *x.shape), x, y)


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        os.environ.update(KJIT_CACHE_DIR=f"{folder}/kjit", KJIT_REMOTE_CACHE="", TRITON_CACHE_DIR=f"{folder}/triton")
        print(f"{torch.cuda.get_device_name()}, {len(os.sched_getaffinity(0))} cores, Triton {triton.__version__}")
        tensors = [torch.randn(2, rows, WIDTH, device="cuda").unbind() for rows in ROWS]
        ours = tune_with_kjit(tensors)
        theirs = tune_with_triton(*tensors[0])
        print(f"Triton: {theirs:.2f} s, which is {theirs / ours:.1f}x kjit's")


if __name__ == "__main__":
    main()
