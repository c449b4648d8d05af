"""Makes the ops traceable by torch.compile, at next to no cost to an eager call.

Dynamo reads two attributes of a function, so neither needs PyTorch to be imported here:
`_torchdynamo_inline` names another function to trace in its place, and `_dynamo_marked_constant`,
which is all that torch.compiler.assume_constant_result sets, has it run the function for real
while tracing and keep the result.
"""

import operator
import threading
from collections.abc import Callable
from numbers import Real
from typing import Any

from . import _native
from ._errors import UnsupportedError
from ._host import warn_once
from ._torch_views import adapt_written_views

_registering = threading.Lock()
_libraries: dict[str, object] = {}  # by schema; a Library takes its ops with it when it dies

USER_OPS: dict[str, tuple[str, Callable[..., None]]] = {}
"""The schema and function of each typed op, by its name in `torch.ops.kjit`."""


def register_torch_ops() -> None:
    """Defines the built-in ops, and the typed ops made so far, in `torch.ops.kjit`. torch.compile does this by itself.

    Call it before loading a saved graph that uses them, or to call them through the dispatcher.
    """
    import torch

    from ._ops import SCHEMAS

    builtins = [(schema, getattr(_native, schema.partition("(")[0])) for schema in SCHEMAS]
    with _registering:
        for schema, function in [*builtins, *USER_OPS.values()]:
            if schema in _libraries:
                continue
            library = torch.library.Library("kjit", "FRAGMENT")
            name = library.define(schema)
            library.impl(name, function, "CompositeExplicitAutograd")
            torch.library.register_fake(f"kjit::{name}", lambda *_: None, lib=library)
            _libraries[schema] = library


def ops() -> Any:
    """Where the ops are: in the extension, or for Dynamo in `torch.ops.kjit`."""
    return _native


class _TracedOps:
    def __getattr__(self, name: str) -> Callable[..., None]:
        import torch
        from torch._dynamo.comptime import comptime

        def call(*arguments: object) -> None:
            getattr(torch.ops.kjit, name)(*arguments)
            comptime(adapt_written_views)

        return call


def _traced_ops() -> Any:
    register_torch_ops()
    return _TracedOps()


def split_scale(scale: Any) -> tuple[Any, float | Real]:
    """A schema has no unions, so a scale is an optional tensor and the number to use without it."""
    return (None, scale) if isinstance(scale, (float, int, Real)) else (scale, 1.0)


def check_can_allocate(argument: str, tensor: Any) -> None:
    if not hasattr(type(tensor), "new_empty"):
        raise TypeError(f"{argument} has type {type(tensor).__name__}, expected PyTorch's or an out")


def torch_dtype(name: str) -> Any:
    import torch

    return getattr(torch, name)


def ask(query: str, *values: object) -> bool:
    """Runs one of the extension's can-use queries. For Dynamo the answer is a constant."""
    try:
        answer: bool = getattr(_native, query)(*values)
    except UnsupportedError as error:  # a dtype that kjit has no name for
        warn_once(f"{query}: {error}")
        return False
    return answer


def _traced_ask(query: str, *values: Any) -> bool:
    # A size that Dynamo holds as a symbol is pinned to its value, with a guard.
    return _ask_now(query, *[operator.index(v) if isinstance(v, int) else v for v in values])


def _ask_now(query: str, *values: object) -> bool:
    return ask(query, *values)


vars(ops)["_torchdynamo_inline"] = _traced_ops
vars(ask)["_torchdynamo_inline"] = _traced_ask
vars(register_torch_ops)["_dynamo_marked_constant"] = True
vars(_ask_now)["_dynamo_marked_constant"] = True
