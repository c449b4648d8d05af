"""Building and loading ahead of time, and what the runtime has done so far."""

from collections.abc import Iterable
from typing import Any, Literal, NamedTuple, TypedDict

from . import _native
from ._errors import InvalidArgumentError
from ._ops import Arch
from ._specialization import Specialization, ordinal_of


class Stats(TypedDict):
    """Counts and times since the process began."""

    memory_entries: int
    disk_hits: int
    compiles: int
    failures: int
    disk_seconds: float
    compile_seconds: float
    load_seconds: float
    remote_hits: int
    remote_uploads: int
    remote_errors: int
    remote_seconds: float


class Prewarmed(NamedTuple):
    """One build of a `prewarm`."""

    spec: str
    arch: str
    status: Literal["compiled", "cached", "failed"]
    error: str
    seconds: float


def _handles(specs: Iterable[Specialization]) -> list[object]:
    handles = []
    for spec in specs:
        if not isinstance(spec, Specialization):
            raise TypeError(f"specs holds a {type(spec).__name__}, expected a kjit.Specialization")
        handles.append(spec._spec)
    return handles


def prewarm(specs: Iterable[Specialization], *, arch: Arch | Iterable[Arch] = (), jobs: int = 0) -> list[Prewarmed]:
    """Puts every spec for every arch in the disk cache, without initializing CUDA.

    The default is the local GPUs and as many jobs as the CPUs and memory allow. A failed build is
    a result, not an exception.
    """
    if jobs < 0:
        raise InvalidArgumentError(f"prewarm: jobs is {jobs}, expected 0 or more")
    archs = [arch] if isinstance(arch, str | int) else list(arch)
    return [Prewarmed(*row) for row in _native.prewarm(_handles(specs), archs, jobs)]


def preload(specs: Iterable[Specialization], *, device: Any = None) -> None:
    """Builds in parallel, then loads. Loading waits for running kernels: do it before serving.

    `device` is an ordinal or a CUDA `torch.device`, and by default the current one.
    """
    _native.preload(_handles(specs), ordinal_of(device))


def stats() -> Stats:
    """A snapshot of the runtime's counters."""
    return _native.stats()
