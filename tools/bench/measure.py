"""One contender on one trial. A failure becomes a result, so the run goes on."""

from collections.abc import Callable, Sequence
from typing import ParamSpec

import torch

from .libraries import Library, UnsupportedError
from .results import TORCH, Result
from .timing import Timer, affordable_count, launch_count
from .trial import Launch, Trial

P = ParamSpec("P")

# Plain PyTorch can be a hundred times slower than the rest, so its graphs are cut to fit this.
_PLAIN_SECONDS = 0.04
_MAX_ERROR_CHARACTERS = 2000


def cuda_is_usable() -> bool:
    """False after a device fault, or a broken capture, which jams PyTorch's random generator."""
    try:
        torch.rand(1, device="cuda").item()
    except RuntimeError:
        return False
    return True


def failure(error: Exception) -> Result:
    if isinstance(error, UnsupportedError):
        return {"skipped": str(error)}
    result: Result = {"error": f"{type(error).__name__}: {error}"[:_MAX_ERROR_CHARACTERS]}
    if not cuda_is_usable():
        result["fatal"] = True
    return result


def attempt(measure: Callable[P, Result], *args: P.args, **kwargs: P.kwargs) -> Result:
    try:
        return measure(*args, **kwargs)
    except Exception as error:  # noqa: BLE001 - whatever a contender raises is its result
        return failure(error)


def _checked_launches(trial: Trial, library: Library) -> tuple[list[Launch], int]:
    launches = trial.launches(library)
    return launches, trial.count_wrong(launches[0], library)


def kernel(timer: Timer, trial: Trial, library: Library, behind: bool = False) -> Result:
    """Checks the output, then times the kernel. A wrong output is counted and still timed."""
    launches, wrong = _checked_launches(trial, library)
    if library.name == TORCH:
        count = affordable_count(launches[0], _PLAIN_SECONDS)
    else:
        count = launch_count(len(launches))
    return {"us": timer.kernel_us(launches, behind, count), "launches": count, "wrong": wrong}


def limit(timer: Timer, trial: Trial, behind: bool = False) -> Result:
    ways: Sequence[Sequence[Launch]] = trial.limits()
    return {"us": min(timer.kernel_us(launches, behind) for launches in ways)}


def host(timer: Timer, trial: Trial, library: Library, grad: bool = False) -> Result:
    """The Python call. With `grad`, SGLang's custom ops go through PyTorch's dispatcher."""
    launches, wrong = _checked_launches(trial, library)
    with torch.set_grad_enabled(grad):
        return {"us": timer.host_us(launches[0]), "wrong": wrong}
