"""kjit/_ops.py: a typed function for each call and query, and the calls' torch schemas."""

import json
import string
import textwrap
from collections.abc import Iterator
from dataclasses import replace

from .c import NOTICE
from .declarations import REQUIRED, Argument, Function, Kernel

_WIDTH = 120
_ANNOTATIONS = {"tensor": "Tensor", "integer": "int", "boolean": "bool", "float": "float", "dtype": "DType"}
_ANNOTATIONS |= {"scale": "float | Tensor"}
_SCHEMA_TYPES = {"tensor": "Tensor", "integer": "SymInt", "boolean": "bool", "float": "float", "choice": "str"}
_SCHEMA_TYPES |= {"dtype": "ScalarType"}
_SLOT_OPTIONS = {
    "size_limit": ("integer", "Slots lie below this. 0 stands for the caches' slot count."),
    "reserved_skip_index": ("integer", "When 0 or more, rows aimed at this slot are not written."),
    "skip_negative": ("boolean", "Rows aimed at negative slots are not written."),
}


def _flattened(function: Function) -> Iterator[Argument]:
    """The slot options are keywords of their own."""
    for argument in function.arguments:
        if argument.type == "slots":
            yield from (Argument(name, *_SLOT_OPTIONS[name], default=value) for name, value in argument.default.items())
        else:
            yield argument


def _literal(value: object) -> str:
    return json.dumps(value) if isinstance(value, str) else repr(value)


def _schema(function: Function) -> str:
    arguments = []
    for argument in _flattened(function):
        if argument.type == "scale":
            arguments.append(Argument(argument.name, "tensor", nullable=True))
            arguments.append(replace(argument, name=f"{argument.name}_number", type="float"))
        else:
            arguments.append(argument)
    # The defaults of the last arguments keep a saved graph loading when one is added.
    last_required = max(i for i, each in enumerate(arguments) if each.type == "tensor" or each.default is REQUIRED)
    aliases = iter(string.ascii_lowercase)
    parts = []
    for index, argument in enumerate(arguments):
        marks = (f"({next(aliases)}!)" if argument.written else "") + ("?" if argument.nullable else "")
        default = f"={_literal(argument.default)}" if index > last_required else ""
        parts.append(f"{_SCHEMA_TYPES[argument.type]}{marks} {argument.name}{default}")
    return f"{function.name}({', '.join(parts)}) -> ()"


def _positional(function: Function) -> list[str]:
    """A query's key. For a call, all up to the last tensor that it needs or makes."""
    if function.spelling.python_positional:
        return function.spelling.python_positional.split()
    names = [argument.name for argument in function.arguments]
    needed = [i for i, each in enumerate(function.arguments) if each.type == "tensor" and each.default is REQUIRED]
    return names if function.is_query else names[: max(needed) + 1]


def _parameters(function: Function, names: dict[str, str]) -> list[str]:
    arguments = {each.name: replace(each, default=None) if each.new_shape else each for each in _flattened(function)}
    positional = [arguments.pop(name) for name in _positional(function)]
    last_required = max((i for i, each in enumerate(positional) if each.default is REQUIRED), default=-1)
    positional[: last_required + 1] = [replace(each, default=REQUIRED) for each in positional[: last_required + 1]]

    def parameter(argument: Argument) -> str:
        type_ = _ANNOTATIONS.get(argument.type) or f"Literal[{', '.join(map(_literal, argument.words))}]"
        optional = " | None" if argument.nullable or argument.new_shape else ""
        default = "" if argument.default is REQUIRED else f" = {_literal(argument.default)}"
        return f"{names[argument.name]}: {type_}{optional}{default}"

    keywords = [*map(parameter, arguments.values()), *["arch: Arch | None = None"] * function.is_query]
    return [*map(parameter, positional), *(["*", *keywords] if keywords else [])]


def _docstring(function: Function, names: dict[str, str], python_names: dict[str, str]) -> str:
    def paragraph(text: str, first: str, later: str) -> str:
        for name, python_name in python_names.items():
            text = text.replace(f"`{name}`", f"`{python_name}`")
        return textwrap.fill(text, _WIDTH - len('"""'), initial_indent=first, subsequent_indent=later)

    summary = paragraph(function.doc, '    """', "    ")
    notes = [
        paragraph(f"{names[each.name]}: {each.doc}", " " * 8, " " * 12) for each in _flattened(function) if each.doc
    ]
    return "\n".join([summary, "", "    Args:", *notes, '    """']) if notes else summary + '"""'


def _scale(name: str) -> str:
    """Its two arguments. A float, which is the usual scale, costs no call."""
    return ", ".join(
        f"{usual} if type({name}) is float else split_scale({name})[{part}]"
        for part, usual in enumerate(("None", name))
    )


def _body(function: Function, names: dict[str, str]) -> list[str]:
    values = [_scale(a.name) if a.type == "scale" else names[a.name] for a in _flattened(function)]
    if function.is_query:
        return [f'return ask("{function.name}", {", ".join([*values, "arch"])})']
    call = f"ops().{function.name}({', '.join(values)})"
    results = [argument for argument in function.arguments if argument.new_shape]
    first, lines = values[0], []
    for result in results:
        dtype = f', dtype=torch_dtype("{result.new_dtype}")' if result.new_dtype else ""
        lines += [
            f"if {names[result.name]} is None:",
            f'    check_can_allocate("{function.python_name}: {first}", {first})',
            f"    {names[result.name]} = {first}.new_empty({result.new_shape}{dtype})",
        ]
    return [*lines, call, *([f"return {', '.join(names[result.name] for result in results)}"] if results else [])]


def _result_type(function: Function) -> str:
    results = ["Tensor" for argument in function.arguments if argument.new_shape]
    if len(results) > 1:
        return f"tuple[{', '.join(results)}]"
    return "bool" if function.is_query else results[0] if results else "None"


def _function(function: Function, python_names: dict[str, str]) -> str:
    names = {each.name: each.name for each in _flattened(function)} | dict(function.spelling.python_renames)
    result = _result_type(function)
    lines = [
        f"def {function.python_name}({', '.join(_parameters(function, names))}) -> {result}:",
        _docstring(function, names, python_names),
        *(f"    {line}" for line in _body(function, names)),
    ]
    return "\n".join(lines)


def module(kernels: list[Kernel]) -> str:
    functions = [function for kernel in kernels for function in kernel.functions]
    python_names = {function.name: function.python_name for function in functions}
    public = sorted(function.python_name for kernel in kernels if kernel.is_public for function in kernel.functions)
    schemas = "".join(f"    {_schema(function)!r},\n" for function in functions if not function.is_query)
    definitions = "\n\n\n".join(_function(function, python_names) for function in functions)
    return f'''"""The built-in ops. {NOTICE}"""
# ruff: noqa: A001, A002, E501

from typing import Any, Literal, TypeAlias

from ._torch import ask, check_can_allocate, ops, split_scale, torch_dtype

__all__ = {public}

SCHEMAS = (
{schemas})

Tensor: TypeAlias = Any
"""A CUDA tensor of PyTorch, CuPy or any other DLPack producer."""

Arch: TypeAlias = str | int
"""Such as "sm_90", 90 or "9.0"."""

DType: TypeAlias = Any
"""PyTorch's, NumPy's, or a name such as "bf16"."""


{definitions}
'''
