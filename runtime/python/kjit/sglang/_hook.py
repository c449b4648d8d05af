"""What every hook does: it tries kjit, hands the call back to SGLang if kjit can't serve it, and keeps count."""

import contextlib
import inspect
import logging
import os
import sys
from collections.abc import Callable, Iterator
from typing import Any

from torch.compiler import is_compiling

from .._errors import Error, InvalidArgumentError, NotCachedError
from ._status import HookStatus

Function = Callable[..., Any]
Arguments = tuple[Any, ...]
Keywords = dict[str, Any]

LOGGER = logging.getLogger("kjit")
OPS = "sglang.kernels.ops"

# A reason may quote a shape, so a long-lived server could otherwise collect them without end.
_MAX_REASONS = 8


class DeclinedError(Exception):
    """The call is SGLang's to serve."""


class ChangedCodeError(DeclinedError):
    """SGLang's code is not what the plugin was written for."""


REFUSALS = (DeclinedError, Error, TypeError)
"""After any of these nothing has been written."""


def decline_unknown(more: Arguments, unknown: Keywords) -> None:
    if more or unknown:
        raise DeclinedError(f"unknown argument {next(iter(unknown)) if unknown else 'by position'}")


def decline_given(**options: object) -> None:
    """For options that kjit lacks, each of which asks for nothing as None or False."""
    for name, value in options.items():
        if value is not None and value is not False:
            raise DeclinedError(f"{name} is given")


def other_bits_allowed() -> bool:
    value = os.environ.get("KJIT_SGLANG_FAST") or "0"
    if value not in ("0", "1"):
        raise InvalidArgumentError(f"KJIT_SGLANG_FAST is {value!r}, expected 0 or 1")
    return value == "1"


class Tally:
    """Who has served the calls of one function."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.served = 0
        self.handed_back: dict[str, int] = {}

    def note_refusal(self, refusal: Exception) -> None:
        """Counts a call that goes on to SGLang. A miss under KJIT_NO_COMPILE is raised, or nvcc would step in."""
        if isinstance(refusal, NotCachedError):
            raise refusal
        # Dynamo can't trace a logger, and would compile again for each new count.
        if is_compiling():
            return
        reason = str(refusal).partition("\n")[0]
        if reason not in self.handed_back:
            if len(self.handed_back) < _MAX_REASONS:
                LOGGER.warning("SGLang's own %s serves a call: %s", self.name, str(refusal))
            else:
                reason = "other reasons"
        self.handed_back[reason] = self.handed_back.get(reason, 0) + 1

    def status(self) -> HookStatus:
        status = HookStatus(True, next(iter(self.handed_back), ""))
        status.served, status.handed_back = self.served, dict(self.handed_back)
        return status


class LayerTally(Tally):
    """For a forward of kjit's that stands in for those of many layers."""

    def __init__(self, name: str) -> None:
        super().__init__(name)
        self.fused = 0
        self.left_alone: list[str] = []
        """A reason for each layer that keeps SGLang's forward."""

    def leave_alone(self, reason: str, *, warn: bool = True) -> None:
        if warn and reason not in self.left_alone:
            LOGGER.warning("a layer keeps SGLang's forward in place of kjit's %s: %s", self.name, reason)
        self.left_alone.append(reason)

    @contextlib.contextmanager
    def examining(self) -> Iterator[None]:
        """Another release may fail the plugin's questions in any way, and its server must start all the same."""
        try:
            yield
        except NotCachedError:
            raise
        except DeclinedError as reason:
            self.leave_alone(str(reason), warn=isinstance(reason, ChangedCodeError))
        except Exception as error:  # noqa: BLE001
            self.leave_alone(f"this SGLang is not laid out as 1.0.1 is: {error!r}")

    def were_seen(self) -> bool:
        return bool(self.fused or self.left_alone)

    def status(self) -> HookStatus:
        return super().status() if self.fused else HookStatus(False, self.left_alone[0])


class Hook(Tally):
    """Goes around the function at `target`, as "module:attribute", and gives its calls to `call`."""

    def __init__(self, target: str, call: Function, name: str = "") -> None:
        self.module, self.attribute = target.split(":")
        self.call = call
        super().__init__(name or self.attribute)

    def __call__(self, original: Function, /, *args: Any, **kwargs: Any) -> Any:
        try:
            result = self.serve(original, args, kwargs)
        except REFUSALS as refusal:
            self.note_refusal(refusal)
        else:
            if not is_compiling():
                self.served += 1
            return result
        return self.hand_back(original, args, kwargs)

    def serve(self, original: Function, args: Arguments, kwargs: Keywords) -> Any:
        return self.call(*args, **kwargs)

    def hand_back(self, original: Function, args: Arguments, kwargs: Keywords) -> Any:
        return original(*args, **kwargs)

    def function(self) -> object:
        """What stands at the target now, or None."""
        found: object = sys.modules.get(self.module)
        for part in self.attribute.split("."):
            found = getattr(found, part, None)
        return found

    def is_applied(self) -> bool:
        """Whether this is in the function's chain of wrappers, which other plugins may have added to."""
        function = self.function()
        while inspect.isfunction(function):
            if any(value is self for value in inspect.getclosurevars(function).nonlocals.values()):
                return True
            function = getattr(function, "__wrapped__", None)
        return False


class Watch(Hook):
    """A hook that runs no kernel. `call` gets the original and its arguments, and whatever it raises is raised."""

    def __call__(self, original: Function, /, *args: Any, **kwargs: Any) -> Any:
        return self.call(original, *args, **kwargs)


def hooks_of(module: str, *calls: Function) -> list[Hook]:
    """A hook for each of the module's functions that has the name of one of `calls`."""
    return [Hook(f"{module}:{call.__name__}", call) for call in calls]


partly_hooked: set[str] = set()
"""SGLang's modules that hold hooked kernels and also others that this server may call later."""


def build_as_sglang_would(module: str, loader: str, *args: object, **kwargs: object) -> None:
    """Keeps the build of a partly hooked module at its first call, in start-up, rather than at some request."""
    if module in partly_hooked and not is_compiling():
        getattr(sys.modules[module], loader)(*args, **kwargs)
