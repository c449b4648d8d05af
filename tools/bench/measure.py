"""One case: kjit's output is checked, and then every contender is timed. A failure becomes a result."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

import torch

from . import gemms
from .results import KJIT, LIMIT, SGLANG, Result
from .timing import Timer
from .trial import Budget, Case, Launch, Trial

_MAX_ERROR_CHARACTERS = 2000


class CudaLostError(Exception):
    """A fault left this process without CUDA. It is on record, and a new process can resume."""


def cuda_is_usable() -> bool:
    """False after a device fault, or a broken capture, which jams PyTorch's random generator."""
    try:
        torch.rand(1, device="cuda").item()
    except RuntimeError:
        return False
    return True


def failure(error: BaseException) -> Result:
    return {"error": f"{type(error).__name__}: {error}"[:_MAX_ERROR_CHARACTERS]}


class Contest:
    """`failures` has the contenders that are known not to work. They aren't called."""

    def __init__(self, timer: Timer, contenders: Sequence[str], failures: Mapping[str, Result]) -> None:
        self._timer = timer
        self._contenders = contenders
        self._failures = dict(failures)
        self._verdict: Result = {"unchecked": True}  # on kjit's output
        self._times: dict[str, dict[str, Result]] = {}

    def run(self, case: Case, budget: Budget, sections: Sequence[str], check: bool) -> None:
        """Raises CudaLostError, after which `results` has what was found until then."""
        with self._blaming(*self._contenders):
            trial = case.trial(budget)
            entrants = self._first_calls(trial, check)
            for section in sections:
                self._times[section] = {}
                self._time(section, trial, {name: own for name, own in entrants.items() if self._works(name)})

    def results(self, section: str) -> dict[str, Result]:
        found = self._failures | self._times.get(section, {})
        if "us" in found.get(KJIT, {}):
            found[KJIT] = found[KJIT] | self._verdict
        return found

    def _first_calls(self, trial: Trial, check: bool) -> dict[str, list[Launch]]:
        expected = None
        if check and self._works(KJIT) and (trial.reference or SGLANG not in self._failures):
            with self._blaming(SGLANG):
                expected = trial.expected()
        entrants = {}
        for name in filter(self._works, (KJIT, SGLANG)):
            with self._blaming(name):
                if launches := trial.launches(name):
                    launches[0]()
                    entrants[name] = launches
                if name == KJIT and expected is not None:
                    self._verdict = {"wrong": trial.count_wrong(expected)}
        return entrants

    def _time(self, section: str, trial: Trial, entrants: Mapping[str, Sequence[Launch]]) -> None:
        timer, times = self._timer, self._times[section]
        if section == "gemm":
            if entrants:
                with self._blaming(*entrants):
                    times |= timer.behind_gemms(gemms.layers(trial), entrants)
            return
        for name, launches in entrants.items():
            with self._blaming(name):
                times[name] = timer.host(launches[0]) if section == "host" else timer.back_to_back(launches)
        if section == "kernel" and self._works(LIMIT):
            with self._blaming(LIMIT):
                if ways := [timer.back_to_back(launches) for launches in trial.limits()]:
                    times[LIMIT] = min(ways, key=lambda way: way["us"])

    def _works(self, name: str) -> bool:
        return name in self._contenders and name not in self._failures

    @contextmanager
    def _blaming(self, *names: str) -> Iterator[None]:
        try:
            yield
            self._timer.wait()
        except CudaLostError:
            raise
        except Exception as error:  # whatever a contender raises is its result
            self._failures |= {name: failure(error) for name in names}
            if not cuda_is_usable():
                for name in names:
                    self._failures[name]["fatal"] = True
                raise CudaLostError from error
