"""Runs the selected sections, and saves after every cell."""

import importlib
import os
import re
import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import torch

from . import libraries, measure, report, results, startup
from .libraries import Library
from .results import KJIT, LIMIT, SGLANG, TORCH, Cell, Result, Run
from .timing import Timer
from .trial import MIB, MINIMAL, Budget, Case, Op, Trial

# Past this size a launch is bound by bandwidth, and the kernel before it makes no difference.
_BEHIND_MAX_BYTES = 8 * MIB


class CudaLostError(Exception):
    """A fault left this process without CUDA. It is on record, and a new process can resume."""


@dataclass(frozen=True)
class Selection:
    ops: Sequence[Op]
    sections: Sequence[str]
    contenders: Sequence[str]
    match: re.Pattern[str]

    def cases(self, op: Op) -> Iterator[tuple[str, Case]]:
        for group, cases in op.groups.items():
            for case in cases:
                if self.match.search(f"{group} {case.label}"):
                    yield group, case


def log(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def _driver_version() -> str:
    if shutil.which("nvidia-smi") is None:
        return "unknown"
    query = ["nvidia-smi", "--query-gpu=driver_version", "--format=csv,noheader", "--id=0"]
    answer = subprocess.run(query, capture_output=True, text=True, check=False)
    return answer.stdout.strip() if answer.returncode == 0 else "unknown"


class Runner:
    def __init__(self, selection: Selection, budget: Budget) -> None:
        self._selection = selection
        self._budget = budget
        self._libraries: dict[str, Library] = {}
        for name in selection.contenders:
            if name != LIMIT and any(name in op.contenders for op in selection.ops):
                try:
                    self._libraries[name] = libraries.load(name)
                except ImportError as error:
                    log(f"{name} is not available ({error}); comparing the rest")
        self._ops = [op for op in selection.ops if self._kjit_has(op)]
        self._run = Run(environment={}, cells=[])
        # Kernels that didn't build. SGLang would try again in every cell, for seconds each time.
        self._broken: dict[tuple[str, Case], Result] = {}

    def build(self) -> list[str]:
        """Has the libraries build every kernel that the selection needs. Returns the failures."""
        start = time.monotonic()
        sections = set(self._selection.sections)
        jobs: list[tuple[str, Case]] = []
        compilers = [name for name in self._libraries if name != TORCH]
        for op in reversed(self._ops):  # the slowest builds come last, and should start first
            cases = [op.typical] if sections & {"host", "disk"} else []
            if sections & {"kernel", "behind"}:
                cases += [case.smallest() for _, case in self._selection.cases(op)]
            if "disk" in sections:
                cases.append(startup.PRIMER)
            jobs += [(name, c) for c in cases for name in compilers if name in op.contenders]
        jobs = list(dict.fromkeys(jobs))
        # kjit goes last, so that a fault in a kernel under development can't spoil slow builds.
        self._first_calls([job for job in jobs if job[0] != KJIT])
        self._first_calls([job for job in jobs if job[0] == KJIT])
        log(f"kernels ready after {time.monotonic() - start:.1f} s")
        return [f"{name} {case}: {found['error']}" for (name, case), found in self._broken.items()]

    def run(self, output: Path, earlier: Run | None, deadline: float) -> Run:
        """Measures the cells that `earlier` lacks, starting none after the monotonic `deadline`."""
        self._run = Run(environment=self._environment(), cells=[])
        if earlier:
            self._run = results.merge([earlier, self._run])
        results.save(self._run, output)
        if not earlier:
            self.build()
            if not measure.cuda_is_usable():
                raise CudaLostError
        with torch.no_grad():
            for cells in self._measure(Timer(), deadline):
                self._run["cells"] += cells
                results.save(self._run, output)
                if any("fatal" in r for cell in cells for r in cell["results"].values()):
                    raise CudaLostError
        return self._run

    def _first_calls(self, jobs: Sequence[tuple[str, Case]]) -> None:
        def call(name: str, trial: Trial) -> Result:
            trial.launches(self._libraries[name])[0]()
            return {}

        trials = {job: job[1].trial(MINIMAL) for job in jobs}
        # The compilers are child processes, so threads are enough. Some threads only wait for
        # another's build of the same kernel.
        with ThreadPoolExecutor(2 * len(os.sched_getaffinity(0))) as pool:
            outcomes = pool.map(lambda job: measure.attempt(call, job[0], trials[job]), jobs)
            self._broken |= {job: r for job, r in zip(jobs, outcomes, strict=True) if "error" in r}

    def _measure(self, timer: Timer, deadline: float) -> Iterator[list[Cell]]:
        steps: list[Callable[[], list[Cell]]] = []
        sections = self._selection.sections
        for op in self._ops:
            if "host" in sections:
                steps += [partial(self._host, timer, op, grad) for grad in (False, True)]
            if "kernel" in sections or "behind" in sections:
                steps += [partial(self._kernel, timer, op, *c) for c in self._selection.cases(op)]
            steps.append(partial(self._show, op))
        names = [name for name in (KJIT, SGLANG) if name in self._libraries]
        for section, run in (("disk", startup.disk_hits), ("cold", startup.cold_builds)):
            if section in sections and not any(c["section"] == section for c in self._run["cells"]):
                steps.append(partial(run, self._ops, names))
        for step in steps:
            if time.monotonic() > deadline:
                log("the time limit is up; the rest is not measured")
                return
            yield step()

    def _host(self, timer: Timer, op: Op, grad: bool) -> list[Cell]:
        def contest(trial: Trial, name: str) -> Result:
            return measure.host(timer, trial, self._libraries[name], grad)

        cell = self._cell(op, "host", "grad on" if grad else "no_grad", op.typical)
        if cell is None:
            return []
        self._fill(cell, list(self._libraries), op, op.typical, op.typical.trial(MINIMAL), contest)
        return [cell]

    def _kernel(self, timer: Timer, op: Op, group: str, case: Case) -> list[Cell]:
        def contest(behind: bool, trial: Trial, name: str) -> Result:
            if name == LIMIT:
                return measure.limit(timer, trial, behind)
            return measure.kernel(timer, trial, self._libraries[name], behind)

        sections = [s for s in ("kernel", "behind") if s in self._selection.sections]
        pending = [cell for s in sections if (cell := self._cell(op, s, group, case))]
        if not pending:
            return []
        names = [n for n in self._selection.contenders if n in self._libraries or n == LIMIT]
        try:
            trial = case.trial(self._budget)
        except RuntimeError as error:
            failure = measure.failure(error)
            for cell in pending:
                cell["results"] = {name: failure for name in names if name in op.contenders}
            return pending
        done = []
        for cell in pending:
            behind = cell["section"] == "behind"
            if behind and trial.read_bytes > _BEHIND_MAX_BYTES:
                break
            done.append(cell)
            # Plain PyTorch is a chain of plain kernels already.
            entrants = [name for name in names if not (behind and name == TORCH)]
            if not self._fill(cell, entrants, op, case, trial, partial(contest, behind)):
                break
        return done

    def _fill(
        self,
        cell: Cell,
        names: Sequence[str],
        op: Op,
        case: Case,
        trial: Trial,
        contest: Callable[[Trial, str], Result],
    ) -> bool:
        """Measures each contender. Returns whether CUDA survived."""
        for name in (name for name in names if name in op.contenders):
            if self._has_faulted(op, name):
                result: Result = {"skipped": "faulted earlier in this op"}
            elif name != KJIT and (name, case.smallest()) in self._broken:
                result = self._broken[name, case.smallest()]
            else:
                result = measure.attempt(contest, trial, name)
            cell["results"][name] = result
            if "fatal" in result:
                return False
        return True

    def _cell(self, op: Op, section: str, group: str, case: Case) -> Cell | None:
        """An empty cell, or None if a process before this one measured it."""
        cell = Cell(op=op.name, section=section, group=group, case=case.label, results={})
        known = any(results.key(old) == results.key(cell) for old in self._run["cells"])
        return None if known else cell

    def _has_faulted(self, op: Op, name: str) -> bool:
        """A fault costs a new process, so a contender gets one for each op."""
        return any(cell["op"] == op.name and "fatal" in cell["results"].get(name, {}) for cell in self._run["cells"])

    def _show(self, op: Op) -> list[Cell]:
        cells = [cell for cell in self._run["cells"] if cell["op"] == op.name]
        for table in report.kernel_tables(cells):
            print(table.text(), flush=True)
        return []

    def _kjit_has(self, op: Op) -> bool:
        if KJIT in self._libraries and not hasattr(self._libraries[KJIT].api, op.function):
            log(f"kjit has no {op.function}; skipping {op.name}")
            return False
        return True

    def _environment(self) -> dict[str, str]:
        environment = {
            "gpu": torch.cuda.get_device_name(),
            "driver": _driver_version(),
            "CUDA": str(torch.version.cuda),
            "PyTorch": str(torch.__version__),
        }
        if KJIT in self._libraries:
            environment["kjit"] = importlib.import_module("kjit").__version__
        if SGLANG in self._libraries:
            environment["SGLang"] = libraries.version("sglang")
            environment["tvm-ffi"] = libraries.version("apache-tvm-ffi")
        return environment
