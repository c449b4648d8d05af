"""The C header and entry points.

Each member of a struct has 8 bytes, unless it was released with 4. So a new one never lands in an older struct's
padding, which a program built against that struct leaves undefined.
"""

import sys
from collections.abc import Iterator
from typing import NamedTuple

from .declarations import REQUIRED, Argument, Function, Kernel

NOTICE = "Written by tools/generate from the declarations in runtime/ops."

_TYPES = {
    "tensor": "const kjit_tensor*",
    "integer": "int64_t",
    "boolean": "int64_t",
    "float": "double",
    "scale": "double",
    "dtype": "const char*",
    "choice": "const char*",
    "slots": "const kjit_slot_options*",
}
_NARROW = {"int64_t": "int32_t", "double": "float"}


class _Member(NamedTuple):
    type: str
    name: str
    doc: str


def _doc(argument: Argument) -> str:
    sentences = [argument.doc]
    if argument.type == "choice":
        first, *others = (f'"{word}"' for word in argument.words)
        sentences = [f"{first}, which null stands for, or {' or '.join(others)}."]
    elif argument.nullable:
        sentences.append("May be null.")
    elif argument.type in ("float", "scale") and argument.default is not REQUIRED:
        sentences.append(f"0 stands for {argument.default:g}.")
    return " ".join(filter(None, sentences)).replace("`", "")


def _members(function: Function) -> Iterator[_Member]:
    """In the order of the declaration."""
    for argument in function.arguments:
        if argument.default is True and not function.is_query:
            sys.exit(f"generate: {function.name}: {argument.name} defaults to true, which a zero in C can't say")
        if argument.type == "scale":
            yield _Member(
                _TYPES["tensor"], f"{argument.name}_tensor", f"If not null, it takes {argument.name}'s place."
            )
        type_ = _TYPES[argument.type]
        is_narrow = f"{argument.name}:32" in function.spelling.c_first.split()
        yield _Member(_NARROW[type_] if is_narrow else type_, argument.name, _doc(argument))


def _loose(function: Function) -> list[_Member]:
    return [member for member in _members(function) if member.name in function.spelling.c_loose.split()]


def _packed(function: Function) -> list[_Member]:
    first = function.spelling.c_first.replace(":32", "").split()
    members = [member for member in _members(function) if member not in _loose(function)]
    return sorted(members, key=lambda member: first.index(member.name) if member.name in first else len(first))


def _struct_name(function: Function) -> str:
    return function.spelling.c_struct or f"kjit_{function.name}_args"


def _prototype(function: Function) -> str:
    parameters = ["kjit_runtime* runtime"]
    if _packed(function):
        parameters.append(f"const {_struct_name(function)}* args")
    parameters += [f"{member.type} {member.name}" for member in _loose(function)]
    parameters.append("int32_t arch" if function.is_query else "kjit_stream stream")
    return f"kjit_status kjit_{function.name}({', '.join(parameters)})"


def _exported(kernels: list[Kernel]) -> list[Function]:
    functions = [function for kernel in kernels if kernel.is_public for function in kernel.functions]
    return [function for function in functions if not function.is_query or _loose(function)]


def header(kernels: list[Kernel]) -> str:
    parts, structs = [], set()
    for function in _exported(kernels):
        name = _struct_name(function)
        if _packed(function) and name not in structs:
            structs.add(name)
            lines = [
                (f"/* {doc} */\n" if doc else "") + f"{type_} {member};\n" for type_, member, doc in _packed(function)
            ]
            parts.append(f"typedef struct {name} {{\nsize_t struct_size;\n{''.join(lines)}}} {name};\n")
        notes = [f"{member.name}: {member.doc}" for member in _loose(function) if member.doc]
        doc = " ".join([function.doc.replace("`", ""), *notes, *["Answers as kjit_can_use does."] * function.is_query])
        parts.append(f"/* {doc} */\nKJIT_C_API {_prototype(function)};\n")
    body = "\n".join(parts)
    return f"""#ifndef KJIT_OPS_H
#define KJIT_OPS_H

/* The built-in ops of the C ABI. kjit.h includes this. {NOTICE} */

/* NOLINTBEGIN(modernize-*, readability-identifier-naming, misc-header-include-cycle) */

#include "kjit/kjit.h"

#ifdef __cplusplus
extern "C" {{
#endif

{body}
#ifdef __cplusplus
}}
#endif

/* NOLINTEND(modernize-*, readability-identifier-naming, misc-header-include-cycle) */

#endif
"""


def _entry_point(function: Function) -> str:
    values = ", ".join(m.name if m in _loose(function) else f"given.{m.name}" for m in _members(function))
    verb, last = ("ask", "arch") if function.is_query else ("run", "stream")
    unpack = 'const auto given = current_version(args, "args");' if _packed(function) else ""
    return f"""{_prototype(function)} {{
  return guarded([&] {{
    static const auto& function = function_named("{function.name}");
    {unpack}{verb}(function, runtime, {{{values}}}, {last});
  }});
}}
"""


def entry_points(kernels: list[Kernel]) -> str:
    body = "\n".join(map(_entry_point, _exported(kernels)))
    return f'// {NOTICE}\n\n#include "capi/invoke.hpp"\n\nusing namespace kjit::capi;\n\n{body}'
