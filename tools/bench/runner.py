"""Runs the selected sections, and saves after every case."""

import importlib.metadata
import re
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import torch

from . import measure, report, results, startup
from .measure import Contest, CudaLostError
from .results import GPU_SECTIONS, KJIT, SGLANG, Cell, Result, Run
from .timing import Timer
from .trial import MINIMAL, Budget, Case, Launch, Op

_DISTRIBUTIONS = {"SGLang": "sglang", "sgl_kernel": "sglang-kernel", "FlashInfer": "flashinfer-python"}


@dataclass(frozen=True)
class Selection:
    ops: Sequence[Op]
    sections: Sequence[str]
    contenders: Sequence[str]
    match: re.Pattern[str]
    check: bool

    def cases(self, op: Op) -> Iterator[tuple[str, Case]]:
        for group, cases in op.groups.items():
            for case in cases:
                if self.match.search(f"{op.name} {group} {case.label}"):
                    yield group, case


def log(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def environment() -> dict[str, str]:
    query = ["nvidia-smi", "--query-gpu=driver_version", "--format=csv,noheader", "--id=0"]
    found = {"gpu": torch.cuda.get_device_name()}
    with suppress(OSError, subprocess.CalledProcessError):
        found["driver"] = subprocess.check_output(query, text=True).strip()
    found |= {"CUDA": str(torch.version.cuda), "PyTorch": str(torch.__version__)}
    for name, distribution in _DISTRIBUTIONS.items():
        with suppress(importlib.metadata.PackageNotFoundError):
            found[name] = importlib.metadata.version(distribution)
    return found


class Runner:
    """Adds to `run` the cells that it lacks, and keeps `output` up to date with it."""

    def __init__(self, selection: Selection, budget: Budget, run: Run, output: Path) -> None:
        self._selection = selection
        self._budget = budget
        self._minimal = replace(MINIMAL, device=budget.device)
        self._run = run
        self._output = output
        # Kernels that didn't build. SGLang would try again in every cell, for seconds each time.
        self._broken: dict[tuple[str, Case], Result] = {}
        results.save(run, output)

    def build(self) -> None:
        """Has the libraries build every kernel that the selection needs, all at once."""
        start, selection = time.monotonic(), self._selection
        sections = set(selection.sections)
        cases: list[Case] = [startup.PRIMER] if "disk" in sections else []
        for op in selection.ops:
            if sections & {"host", "disk"}:
                cases.append(op.typical)
            if sections & set(GPU_SECTIONS):
                cases += [case for _, case in selection.cases(op)]
        # kjit goes last, so that a fault in a kernel under development can't spoil slow builds.
        if SGLANG in selection.contenders or selection.check:
            self._first_calls(SGLANG, [part for case in cases for part in (case, *case.parts())])
        if KJIT in selection.contenders:
            self._first_calls(KJIT, cases)
        log(f"kernels ready after {time.monotonic() - start:.1f} s")
        if not measure.cuda_is_usable():
            raise CudaLostError

    def measure(self, timer: Timer, deadline: float) -> None:
        """Starts no case after the monotonic `deadline`."""
        for step in self._steps(timer):
            if time.monotonic() > deadline:
                log("the time limit is up; the rest is not measured")
                return
            step()

    def _first_calls(self, name: str, cases: Sequence[Case]) -> None:
        calls: dict[Case, Launch] = {}
        for case in dict.fromkeys(case.smallest() for case in cases):
            with self._noting_failure(name, case):
                trial = case.trial(self._minimal)
                if name in self._selection.contenders or not trial.reference:
                    calls[case] = torch.no_grad()(trial.launches(name)[0])
        # The compilers are child processes, and most threads only wait for another's build of the same kernel.
        with ThreadPoolExecutor(max(1, len(calls))) as pool:
            outcomes = {case: pool.submit(call) for case, call in calls.items()}
        # A failure counts only if it also happens alone. sgl_kernel's norms set their kernel's shared memory limit
        # before each launch, so one thread can lower it under another's.
        for case, outcome in outcomes.items():
            if name == SGLANG and outcome.exception():
                with self._noting_failure(name, case):
                    calls[case]()

    @contextmanager
    def _noting_failure(self, name: str, case: Case) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # noqa: BLE001 - the cells that need this kernel report it
            self._broken[name, case] = measure.failure(error)

    def _steps(self, timer: Timer) -> Iterator[Callable[[], None]]:
        sections = self._selection.sections
        on_gpu = [section for section in GPU_SECTIONS if section in sections]
        for op in self._selection.ops:
            if "host" in sections:
                yield partial(self._contest, timer, op, "no_grad", op.typical, ["host"])
            for group, case in self._selection.cases(op):
                yield partial(self._contest, timer, op, group, case, on_gpu)
            yield partial(self._show, op)
        for section, run in (("disk", startup.disk_hits), ("cold", startup.cold_builds)):
            if section in sections and not any(cell["section"] == section for cell in self._run["cells"]):
                yield partial(self._start_up, run)

    def _contest(self, timer: Timer, op: Op, group: str, case: Case, sections: Sequence[str]) -> None:
        known = set(map(results.key, self._run["cells"]))
        sections = [section for section in sections if (op.name, section, group, case.label) not in known]
        if not sections:
            return
        contest = Contest(timer, self._selection.contenders, self._failures(op, case))
        try:
            contest.run(case, self._minimal if "host" in sections else self._budget, sections, self._selection.check)
        finally:
            cell = partial(Cell, op=op.name, group=group, case=case.label)
            self._add([cell(section=section, results=contest.results(section)) for section in sections])

    def _failures(self, op: Op, case: Case) -> dict[str, Result]:
        failures = {name: result for (name, small), result in self._broken.items() if small == case.smallest()}
        # A fault costs a new process, so a contender gets one for each op.
        for cell in self._run["cells"]:
            for name, result in cell["results"].items():
                if cell["op"] == op.name and "fatal" in result:
                    failures[name] = {"error": "not run after its fault in this op"}
        return failures

    def _start_up(self, section: Callable[[Sequence[Op], Sequence[str]], list[Cell]]) -> None:
        self._add(section(self._selection.ops, [name for name in (KJIT, SGLANG) if name in self._selection.contenders]))

    def _add(self, cells: Sequence[Cell]) -> None:
        self._run["cells"] += cells
        results.save(self._run, self._output)

    def _show(self, op: Op) -> None:
        for table in report.kernel_tables([cell for cell in self._run["cells"] if cell["op"] == op.name]):
            print(table.text(), flush=True)
