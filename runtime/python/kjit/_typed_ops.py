"""A user's template as a function of tensors and scalars."""

import functools
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, TypeAlias

from . import _native
from ._specialization import Specialization
from ._templates import Template
from ._traced_ops import Argument, traced

Size: TypeAlias = int | str


class Op(functools.partial[Any]):
    """From `op`. Call it with the signature's arguments, by position or by name.

    As a `partial` it calls straight into the extension, with no Python frame. Dynamo instead reads a
    partial's `func`, and there finds the same call in a form that it can trace.

    Attributes:
        template: The template whose specializations the op runs: for `can_use`, `prewarm` and `inspect`.
    """

    func: Callable[..., Any] = None  # type: ignore[assignment]  # hides partial's read-only attribute
    template: Template
    _op: object
    _spec_of: Callable[..., object]
    _text: str

    def __repr__(self) -> str:
        return f"<kjit.Op {self._text}>"

    def __copy__(self) -> "Op":
        return self

    def __deepcopy__(self, memo: object) -> "Op":
        return self

    def spec(self, /, *args: object, **kwargs: object) -> Specialization:
        """The specialization that a call with these arguments runs, before any tuning."""
        return Specialization(self._spec_of(*args, **kwargs))


def _joined(items: Size | Iterable[Size]) -> str:
    return ", ".join(map(str, items)) if isinstance(items, Iterable) and not isinstance(items, str) else str(items)


def op(
    template: Template,
    signature: str,
    *,
    args: str | Iterable[str],
    grid: Size | Sequence[Size],
    block: Size | Sequence[Size],
    cluster: Size | Sequence[Size] = 1,
    shared_bytes: Size = 0,
    entry: Size = 0,
    values: str | Mapping[str, object] = "",
    require: str | Iterable[str] = (),
    cooperative: bool | None = None,
    name: str = "",
) -> Op:
    """Makes a template a function that checks its tensors, and works in CUDA graphs and under torch.compile.

    Args:
        signature: Its arguments, such as "x: {dtype}[rows, {width}] mut, factor: float = 1.0", and after
            "->" the outputs that it allocates and returns.
        args: What the kernel is passed, such as "x, x.stride(0), factor". Braces fill a struct by field name.
        grid, block, cluster, shared_bytes, entry: Numbers, or expressions such as "cdiv(rows, 4)".
        values: For the parameters that the signature doesn't give, such as "has_bias = present(bias)".
        require: Further conditions, such as "rows % 8 == 0".
        cooperative: As for `Specialization.launch`.
        name: For errors. By default, the template's.
    """
    if not isinstance(template, Template):
        raise TypeError(f"op: template has type {type(template).__name__}, expected what load_jit returns")
    if isinstance(values, Mapping):
        values = _joined(f"{param} = {value}" for param, value in values.items())
    parts = map(_joined, (args, grid, block, cluster, shared_bytes, entry, values, require))
    capsule, name, own_template, run, dispatch, spec_of, arguments = _native.add_op(
        template._template, name, signature, *parts, None if cooperative is None else bool(cooperative)
    )
    made = Op(run)
    made.func = traced(capsule, name, dispatch, [Argument(*argument) for argument in arguments])
    made.template = Template(own_template)
    made._op, made._spec_of, made._text = capsule, spec_of, f"{name}({' '.join(signature.split())})"
    return made
