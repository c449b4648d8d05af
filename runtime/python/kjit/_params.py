"""The key parameters of a user's template."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from ._host import value_text

_INTEGER, _BOOLEAN, _DTYPE, _CHOICE, _PDL, _FLOAT = range(6)  # kjit_param_kind


class Param(NamedTuple):
    """Made by `integer`, `floating`, `boolean`, `dtype`, `choice` or `pdl`, and checked by `load_jit`.

    `tunable` lists the candidates that `kjit.tune` chooses among. The first is the default's default.
    """

    name: str
    kind: int
    one_of: tuple[str, ...] = ()
    default: str | None = None
    multiple_of: int | None = None
    least: int | None = None
    most: int | None = None
    tunable: tuple[str, ...] = ()


def _param(name: str, kind: int, one_of: Iterable[object], default: object, tunable: Iterable[object]) -> Param:
    if isinstance(one_of, str) or isinstance(tunable, str):
        raise TypeError(f"parameter {name}: its values are a str, expected a list")
    default_text = None if default is None else value_text(default)
    return Param(name, kind, tuple(map(value_text, one_of)), default_text, tunable=tuple(map(value_text, tunable)))


def integer(
    name: str,
    *,
    least: int | None = None,
    most: int | None = None,
    multiple_of: int | None = None,
    one_of: Iterable[int] = (),
    default: int | None = None,
    tunable: Iterable[int] = (),
) -> Param:
    """An integer within the given limits."""
    param = _param(name, _INTEGER, one_of, default, tunable)
    return param._replace(least=least, most=most, multiple_of=multiple_of)


def floating(
    name: str, *, one_of: Iterable[float] = (), default: float | None = None, tunable: Iterable[float] = ()
) -> Param:
    """A finite number, rounded to C++'s `float`."""
    return _param(name, _FLOAT, one_of, default, tunable)


def boolean(name: str, *, default: bool | None = None, tunable: Iterable[bool] = ()) -> Param:
    """`true` or `false` in the source."""
    return _param(name, _BOOLEAN, (), default, tunable)


def dtype(name: str, *, one_of: Iterable[object] = (), default: object = None, tunable: Iterable[object] = ()) -> Param:
    """An element type, given as PyTorch's, NumPy's or a name such as "bf16"."""
    return _param(name, _DTYPE, one_of, default, tunable)


def choice(
    name: str, words: Iterable[str] | Mapping[str, str], *, default: str | None = None, tunable: Iterable[str] = ()
) -> Param:
    """One of a few names or types, such as "Mode::kSum" or "Shape<64, 32>", which is pasted into the source.

    A mapping gives each a label to go by: `{"small": "Shape<64, 32>"}`.
    """
    if isinstance(words, Mapping):
        words = [f"{label}={spelling}" for label, spelling in words.items()]
    return _param(name, _CHOICE, words, default, tunable)


def pdl() -> Param:
    """Programmatic dependent launch, on by default from sm_90.

    The kernel must call `kjit::pdl_wait()` before it touches global memory.
    """
    return Param("pdl", _PDL)
