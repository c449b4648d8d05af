"""What the plugin has done in this process, as `status()` and the log give it."""

from collections.abc import Mapping, Sequence
from types import MappingProxyType
from typing import NamedTuple


class _Pair(NamedTuple):
    active: bool
    detail: str
    """Why it is not active. If it is, why the first call that went on to SGLang did so, or ""."""


class HookStatus(_Pair):
    """One of SGLang's functions. It unpacks and compares as `(active, detail)`.

    The counts are of calls from Python: a graph's replay, or a compiled graph's run, adds nothing.
    """

    served: int = 0
    handed_back: Mapping[str, int] = MappingProxyType({})
    """The calls that went on to SGLang, by reason."""

    def __repr__(self) -> str:
        counts = f"served={self.served}, handed_back={dict(self.handed_back)}"
        return f"HookStatus(active={self.active}, detail={self.detail!r}, {counts})"


class NvccBuild(NamedTuple):
    """A module that SGLang compiled itself."""

    module: str
    seconds: float


class Status(dict[str, HookStatus]):
    """Each hook by name. As a string it is the line that a server logs after start-up."""

    nvcc_builds: Sequence[NvccBuild] = ()

    def __str__(self) -> str:
        served = [f"{name} {hook.served}" for name, hook in self.items() if hook.served]
        handed_back = [
            f"{name} {count} ({reason})" for name, hook in self.items() for reason, count in hook.handed_back.items()
        ]
        inactive = [f"{name} ({hook.detail})" for name, hook in self.items() if not hook.active]
        builds = [f"{build.module} ({build.seconds:.1f} s)" for build in self.nvcc_builds]
        parts = {
            "Calls served by kjit": served,
            "Handed back to SGLang": handed_back,
            "Not hooked": inactive,
            "SGLang's nvcc builds": builds,
        }
        return " ".join(f"{title}: {', '.join(items) or 'none'}." for title, items in parts.items())
