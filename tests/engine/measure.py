"""How the compile queue, KJIT_RECORD and Ctrl-C behave under load, on two cores.

    PYTHONPATH=build/python python3 tests/engine/measure.py [RUNS]

It works in $TMPDIR, needs no GPU, and prints medians without judging them. Each run is a new process with an empty
cache.
"""

import contextlib
import functools
import json
import os
import signal
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import kjit

ARCH = 90
CORES = 2
COLD_KEYS = 96
RECORDED_KEYS = 20


def specs(count: int) -> list[kjit.Specialization]:
    return [kjit.builtin("store_cache")(row_bytes=2048 + 16 * index) for index in range(count)]


# What the measured processes do. Each returns its figures.


def ask_at_once(count: int) -> list[float]:
    """Milliseconds until the first answer and the last."""
    kjit.stats()  # This makes the runtime.
    start: list[float] = []
    answered: list[float] = []
    line = threading.Barrier(count, lambda: start.append(time.perf_counter()))

    def ask(spec: kjit.Specialization) -> None:
        line.wait()
        if spec.can_use(ARCH):
            answered.append(1e3 * (time.perf_counter() - start[0]))

    threads = [threading.Thread(target=ask, args=(spec,)) for spec in specs(count)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    if len(answered) != count:
        sys.exit("a build failed")
    return [min(answered), max(answered)]


def record(lines: int) -> list[float]:
    """CPU milliseconds of a process's first recorded use, and of each later first use."""
    manifest = Path(os.environ["KJIT_CACHE_DIR"], "run.manifest")
    manifest.write_text("".join(f"store_cache row_bytes={10**6 + 4 * index}\n" for index in range(lines)))
    os.environ["KJIT_RECORD"] = str(manifest)
    wanted = specs(RECORDED_KEYS)
    kjit.prewarm(wanted, arch=ARCH)
    costs = []
    for spec in wanted:
        start = time.thread_time()
        spec.can_use(ARCH)
        costs.append(1e3 * (time.thread_time() - start))
    if len(manifest.read_text().splitlines()) != lines + RECORDED_KEYS:
        sys.exit("a use was not recorded")
    return [costs[0], statistics.median(costs[1:])]


def prewarm_until_interrupted(count: int) -> list[float]:
    """The clock at the KeyboardInterrupt, and the workers that are left then."""
    signal.signal(signal.SIGINT, signal.default_int_handler)
    with contextlib.suppress(KeyboardInterrupt):
        kjit.prewarm(specs(count), arch=ARCH)
    return [time.monotonic(), len(children_of(os.getpid()))]


SCENARIOS = {scenario.__name__: scenario for scenario in (ask_at_once, record, prewarm_until_interrupted)}


# The process that measures them.


def children_of(parent: int) -> list[int]:
    children = []
    for stat in Path("/proc").glob("[0-9]*/stat"):
        with contextlib.suppress(OSError):
            if int(stat.read_text().rpartition(")")[2].split()[1]) == parent:
                children.append(int(stat.parent.name))
    return children


def proportional_mib(pid: int) -> float:
    """A page that several processes map counts once among them."""
    with contextlib.suppress(OSError, IndexError):
        return int(Path(f"/proc/{pid}/smaps_rollup").read_text().split("Pss:")[1].split()[0]) / 1024
    return 0


@contextlib.contextmanager
def started(scenario: Callable[..., list[float]], size: int) -> Iterator[subprocess.Popen[str]]:
    with tempfile.TemporaryDirectory() as cache:
        command = [sys.executable, __file__, scenario.__name__, str(size)]
        environment = os.environ | {"KJIT_CACHE_DIR": cache, "KJIT_REMOTE_CACHE": ""}
        with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True) as process:
            yield process


def figures_of(process: subprocess.Popen[str]) -> list[float]:
    return [float(figure) for figure in json.loads(process.communicate()[0])]


def run(scenario: Callable[..., list[float]], size: int) -> list[float]:
    with started(scenario, size) as process:
        return figures_of(process)


def peaks(count: int) -> list[float]:
    """The most workers, and the most MiB of the host and its workers. Sampling takes CPU, so this is not timed."""
    workers, memory = 0, 0.0
    with started(ask_at_once, count) as process:
        while process.poll() is None:
            children = children_of(process.pid)
            workers = max(workers, len(children))
            memory = max(memory, sum(map(proportional_mib, [process.pid, *children])))
            time.sleep(0.005)
        figures_of(process)
    return [workers, memory]


def interrupt(count: int) -> list[float]:
    with started(prewarm_until_interrupted, count) as process:
        while process.poll() is None and not children_of(process.pid):
            time.sleep(0.01)
        sent = time.monotonic()
        process.send_signal(signal.SIGINT)
        raised, left = figures_of(process)
    return [1e3 * (raised - sent), left]


def report(runs: int) -> None:
    def medians(measure: Callable[..., list[float]], *arguments: object) -> list[float]:
        once = functools.partial(measure, *arguments)
        return [statistics.median(column) for column in zip(*(once() for _ in range(runs)), strict=True)]

    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:CORES])
    lone, _ = medians(run, ask_at_once, 1)
    first, last = medians(run, ask_at_once, COLD_KEYS)
    print(f"a lone build: {lone:.0f} ms")
    print(f"{COLD_KEYS} cold keys at once: first answer {first:.0f} ms ({first / lone:.1f}x), last {last:.0f} ms")
    for count in (CORES, COLD_KEYS):
        workers, memory = medians(peaks, count)
        print(f"{count} cold keys at once: at most {workers:.0f} workers and {memory:.0f} MiB")
    for lines in (100, 100_000):
        opening, later = medians(run, record, lines)
        print(
            f"recording beside {lines:,} lines: {later:.3f} ms of CPU a first use, {opening:.2f} ms for the very first"
        )
    delay, left = medians(interrupt, COLD_KEYS)
    print(f"Ctrl-C in a prewarm of {COLD_KEYS}: KeyboardInterrupt after {delay:.0f} ms, {left:.0f} workers left")


if __name__ == "__main__":
    match sys.argv[1:]:
        case [scenario, size]:
            print(json.dumps(SCENARIOS[scenario](int(size))))
        case [runs]:
            report(int(runs))
        case _:
            report(5)
