"""Templates, built in or a user's own, and their specializations."""

import os
from collections.abc import Iterable
from typing import Literal, TypeAlias, TypeVar

from . import _native
from ._host import value_text
from ._ops import Arch
from ._params import Param
from ._specialization import Specialization

Path: TypeAlias = str | os.PathLike[str]
_Item = TypeVar("_Item")


class Template:
    """From `load_jit` or `builtin`. Call it with its parameters' values, by name."""

    __slots__ = ("_template",)

    def __init__(self, template: object) -> None:
        self._template = template

    def __call__(self, /, **values: object) -> Specialization:
        pairs = [(name, value_text(value)) for name, value in values.items()]
        return Specialization(_native.specialize(self._template, pairs))

    def reload(self) -> None:
        """After an edit: its specializations and ops read its files again at their next use."""
        _native.reload(self._template)


def builtin(name: str) -> Template:
    """A built-in kernel's template, with the names that `kjit list` shows."""
    return Template(_native.builtin_template(name))


def _listed(name: str, items: Iterable[_Item]) -> list[_Item]:
    if isinstance(items, str):
        raise TypeError(f"load_jit: {name} is a str, expected a list")
    return list(items)


def load_jit(
    name: str,
    *,
    file: Path = "",
    source: str = "",
    entries: Iterable[str],
    params: Iterable[Param] = (),
    defines: Iterable[str] = (),
    include_dirs: Iterable[Path] = (),
    options: Iterable[str] = (),
    min_arch: Arch | None = None,
    arch_specific: bool = False,
    family_specific: bool = False,
    rules: Iterable[str] = (),
    dtypes: Literal["auto", "prelude", "toolkit"] = "auto",
    tuned_by: Iterable[str] = (),
) -> Template:
    """Declares a template of your own, which is kept for the life of the process.

    Args:
        file, source: The template's file, or its text.
        entries: Its `__global__` functions as C++, such as "scale<{width}, {dtype}>".
        defines: "NAME" or "NAME=value". Here too, `{name}` is that parameter's value.
        options: For NVRTC, such as "--use_fast_math" or "--maxrregcount={registers}".
        arch_specific: Compile for sm_90a rather than sm_90, and likewise for later chips.
        family_specific: Compile for sm_100f rather than sm_100, and likewise for later families.
        rules: What must hold across parameters, each "CONDITION" or "CONDITION: SENTENCE", such as
            "{rope_dim} <= {head_dim}".
        dtypes: Whether bf16 means the prelude's `kjit::Bf16` or the toolkit's `__nv_bfloat16`, and
            likewise for the other small floats. "auto" goes by what the template includes.
        tuned_by: The sizes of a call that choose among the tunable parameters' candidates.
    """
    rules = _listed("rules", rules)
    if not all(isinstance(rule, str) for rule in rules):
        raise TypeError('load_jit: a rule is a str, such as "{rope_dim} <= {head_dim}"')
    return Template(
        _native.add_template(
            name,
            os.fsencode(file),
            source,
            _listed("entries", entries),
            list(params),
            _listed("defines", defines),
            [os.fsencode(folder) for folder in _listed("include_dirs", include_dirs)],
            _listed("options", options),
            min_arch,
            bool(arch_specific),
            bool(family_specific),
            rules,
            dtypes,
            _listed("tuned_by", tuned_by),
        )
    )
