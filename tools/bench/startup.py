"""Cold builds and disk hits.

Both are the same measurement for every library: the time from the first call of its public
function, on the smallest input, until the result is ready. The process is fresh, has imported
the library, and has its CUDA context and tensors. Waiting for the result matters, because a
library may put off loading its code until the first launch.

The process has also indexed a tensor, as a model's embedding does. The driver spends milliseconds on
the first module of a context that has a device assert, and that would otherwise fall on whichever
library checks its indices, in the cases whose set-up happens to have no such kernel.
"""

import multiprocessing
import os
import shutil
import subprocess
import tempfile
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from multiprocessing.connection import Connection
from pathlib import Path

import torch

from .measure import failure
from .ops.stores import StoreCase
from .results import KJIT, SGLANG, Cell, Result, median
from .trial import MINIMAL, Case, Launch, Op

# Loaded first, so that the kernels after it don't pay for what a library does once per process.
PRIMER = StoreCase(row_bytes=256)

_CACHE_VARIABLES = {KJIT: "KJIT_CACHE_DIR", SGLANG: "SGLANG_JIT_CACHE_DIR"}
_CORES_PER_BUILD = 4  # leaves room for hyperthreads and for ptxas's own threads
_TIMEOUT_S = 600
_DISK_SAMPLES = 5


@dataclass(frozen=True)
class _Job:
    """What one fresh process does. With `empty_cache` it must compile; without, it must not."""

    library: str
    cases: tuple[Case, ...]
    empty_cache: str | None = None


def _first_call(job: _Job, launch: Launch) -> Result:
    try:
        start = time.perf_counter()
        launch()
        torch.cuda.synchronize()
        elapsed = time.perf_counter() - start
    except Exception as error:  # noqa: BLE001 - whatever a contender raises is its result
        return failure(error)
    if job.library == KJIT:
        import kjit

        compiles = kjit.stats()["compiles"]
        if bool(compiles) != bool(job.empty_cache):
            return {"error": f"{compiles} compiles in a {'cold build' if job.empty_cache else 'disk hit'}"}
    return {"us": elapsed * 1e6}


def _serve(job: _Job, parent: Connection) -> None:
    if job.empty_cache:
        os.environ[_CACHE_VARIABLES[job.library]] = job.empty_cache
        os.environ.pop("KJIT_CACHE_READ_DIRS", None)
        os.environ.pop("KJIT_REMOTE_CACHE", None)
    else:
        os.environ["SGLANG_CRASH_ON_JIT_COMPILE"] = "1"
    torch.set_grad_enabled(False)
    launches = [case.trial(MINIMAL).launches(job.library)[0] for case in job.cases]
    index = torch.zeros(1, dtype=torch.long, device=MINIMAL.device)
    _ = index[index]
    torch.cuda.synchronize()
    parent.send("ready")
    parent.recv()
    parent.send([_first_call(job, launch) for launch in launches])
    parent.recv()  # tearing down a context would disturb whoever is timed next


@contextmanager
def _processes(jobs: Sequence[_Job]) -> Iterator[list[Connection]]:
    """Starts a process for each job, and waits until all are ready and idle."""
    # Forked from a process that has done the slow imports and nothing else.
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["torch", "torch._dynamo"])
    with ExitStack() as stack:
        children: list[Connection] = []
        for job in jobs:
            ours, theirs = context.Pipe()
            process = context.Process(target=_serve, args=(job, theirs), daemon=True)
            process.start()
            theirs.close()
            stack.callback(process.kill)
            children.append(ours)
        for child in children:
            child.poll(_TIMEOUT_S)
        yield children


def _run(job: _Job, child: Connection) -> list[Result]:
    try:
        if child.poll():
            child.recv()
            child.send("go")
            if child.poll(_TIMEOUT_S):
                results: list[Result] = child.recv()
                return results
        reason = f"no answer in {_TIMEOUT_S} s"
    except (EOFError, OSError):
        reason = "the process died"
    return [{"error": reason} for _ in job.cases]


def _run_in_turn(jobs: Sequence[_Job]) -> list[list[Result]]:
    with _processes(jobs) as children:
        return [_run(job, child) for job, child in zip(jobs, children, strict=True)]


def _cell(op: Op, section: str, group: str) -> Cell:
    return Cell(op=op.name, section=section, group=group, case=op.typical.label, results={})


def disk_hits(ops: Sequence[Op], names: Sequence[str]) -> list[Cell]:
    """Each op as the first kernel of a process, and as a later one. All must be built already."""
    first = {op.name: _cell(op, "disk", "first kernel") for op in ops}
    later = {op.name: _cell(op, "disk", "later kernel") for op in ops}
    work: list[tuple[_Job, list[Cell]]] = []
    # An op that SGLang serves with other ops' kernels gets its own process, or it would find them loaded.
    batches = [[op for op in ops if not op.typical.parts()], *([op] for op in ops if op.typical.parts())]
    for name in names:
        work += [(_Job(name, (op.typical,)), [first[op.name]]) for op in ops]
        for batch in filter(None, batches):
            job = _Job(name, (PRIMER, *(op.typical for op in batch)))
            work.append((job, [later[op.name] for op in batch]))
    rounds = [_run_in_turn([job for job, _ in work]) for _ in range(_DISK_SAMPLES)]
    for (job, cells), *runs in zip(work, *rounds, strict=True):
        for cell, *samples in zip(cells, *(run[-len(cells) :] for run in runs), strict=True):
            cell["results"][job.library] = median(samples)
    return [*first.values(), *later.values()]


def _page_in_nvcc(scratch: Path) -> None:
    if nvcc := shutil.which("nvcc"):
        (scratch / "empty.cu").write_text("__global__ void empty() {}\n")
        subprocess.run([nvcc, "-shared", "-Xcompiler=-fPIC", "empty.cu"], cwd=scratch, check=False)


def cold_builds(ops: Sequence[Op], names: Sequence[str]) -> list[Cell]:
    """Each op from an empty cache, with the compilers already in the page cache."""
    cells = {op.name: _cell(op, "cold", "empty cache") for op in ops}
    # The slowest builds come last in `ops`, and should start first.
    pairs = [(op, name) for op in reversed(ops) for name in names]
    with tempfile.TemporaryDirectory() as scratch:
        jobs = [_Job(name, (op.typical,), tempfile.mkdtemp(dir=scratch)) for op, name in pairs]
        if KJIT in names:
            jobs.append(_Job(KJIT, (PRIMER,), tempfile.mkdtemp(dir=scratch)))
        if SGLANG in names:
            _page_in_nvcc(Path(scratch))
        with _processes(jobs) as children:
            work = list(enumerate(zip(jobs, children, strict=True)))
            # In reverse, so that the extra job pages NVRTC in before the timed ones.
            results = {i: _run(*pair) for i, pair in reversed(work) if pair[0].library == KJIT}
            lanes = max(1, len(os.sched_getaffinity(0)) // _CORES_PER_BUILD)
            with ThreadPoolExecutor(lanes) as pool:
                slow = {i: pool.submit(_run, *pair) for i, pair in work if i not in results}
            results |= {i: future.result() for i, future in slow.items()}
    for i, (op, name) in enumerate(pairs):
        cells[op.name]["results"][name] = results[i][0]
    return list(cells.values())
