"""The key parameters of a user's template."""

from collections.abc import Iterable
from typing import NamedTuple

from ._host import value_text

_INTEGER, _BOOLEAN, _DTYPE, _CHOICE, _PDL = range(5)  # kjit_param_kind


class Param(NamedTuple):
    """Made by `integer`, `boolean`, `dtype`, `choice` or `pdl`, and checked by `load_jit`."""

    name: str
    kind: int
    one_of: tuple[str, ...] = ()
    default: str | None = None
    multiple_of: int | None = None
    least: int | None = None
    most: int | None = None


def _param(name: str, kind: int, one_of: Iterable[object], default: object) -> Param:
    if isinstance(one_of, str):
        raise TypeError(f"parameter {name}: its values are a str, expected a list")
    default_text = None if default is None else value_text(default)
    return Param(name, kind, tuple(map(value_text, one_of)), default_text)


def integer(
    name: str,
    *,
    least: int | None = None,
    most: int | None = None,
    multiple_of: int | None = None,
    one_of: Iterable[int] = (),
    default: int | None = None,
) -> Param:
    """An integer within the given limits."""
    param = _param(name, _INTEGER, one_of, default)
    return param._replace(least=least, most=most, multiple_of=multiple_of)


def boolean(name: str, *, default: bool | None = None) -> Param:
    """`true` or `false` in the source."""
    return _param(name, _BOOLEAN, (), default)


def dtype(name: str, *, one_of: Iterable[object] = (), default: object = None) -> Param:
    """An element type, given as PyTorch's, NumPy's or a name such as "bf16"."""
    return _param(name, _DTYPE, one_of, default)


def choice(name: str, words: Iterable[str], *, default: str | None = None) -> Param:
    """One of a few identifiers, which is pasted into the source as it is."""
    return _param(name, _CHOICE, words, default)


def pdl() -> Param:
    """Programmatic dependent launch, on by default from sm_90.

    The kernel must call `kjit::pdl_wait()` before it touches global memory.
    """
    return Param("pdl", _PDL)
