"""What a C header promises a compiled program, as the compiler lays it out, and what a later header breaks of that."""

import json
import os
import re
import subprocess
import tempfile
from pathlib import Path

from pycparser import c_ast, c_generator, c_parser

CC = os.environ.get("CC", "cc")
STANDARD_HEADERS = "#include <stddef.h>\n#include <stdint.h>\n"


def run(*command, **options):
    return subprocess.check_output(command, text=True, **options)


def flatten(include_dir):
    """kjit.h and the headers of kjit's that it includes, as one text with no comments or macros."""
    lines, is_ours = [], False
    for line in run(CC, "-E", "-I", include_dir, Path(include_dir, "kjit/kjit.h")).splitlines():
        if marker := re.match(r'# \d+ "(.*)"', line):
            is_ours = Path(marker[1]).is_relative_to(include_dir)
        elif is_ours and line.strip():
            lines.append(line.rstrip() + "\n")
    return STANDARD_HEADERS + "".join(lines)


def _nodes(node):
    yield node
    for child in node:
        yield from _nodes(child)


def _parse(header):
    """pycparser knows neither attributes nor the standard headers, so only names and spellings are taken from it."""
    text = run(CC, "-E", "-P", "-D__attribute__(x)=", "-", input=header.removeprefix(STANDARD_HEADERS))
    standard = set(re.findall(r"\b(?!kjit_)\w+_t\b", text))
    tree = c_parser.CParser().parse("".join(f"typedef int {name};" for name in standard) + text)
    return list(_nodes(tree))


def _type_of(declaration):
    for node in _nodes(declaration.type):
        if isinstance(node, c_ast.TypeDecl):
            node.declname = None
    return re.sub(r" (?=[,)]|$)", "", c_generator.CGenerator().visit(declaration.type))


def _evaluate(header, expressions):
    prints = "".join(f'printf("%lld\\n", (long long)({expression}));' for expression in expressions)
    with tempfile.TemporaryDirectory() as folder:
        program = Path(folder, "measure")
        run(CC, "-xc", "-", "-o", program, input=f"#include <stdio.h>\n{header}\nint main(void) {{ {prints} }}")
        return dict(zip(expressions, map(json.loads, run(program).split()), strict=True))


def describe(header):
    """The functions' types, the enumerators' values, and each struct's size and fields, from a flattened header."""
    nodes = _parse(header)
    declarations = [node for node in nodes if isinstance(node, c_ast.Decl)]
    functions = {node.name: _type_of(node) for node in declarations if isinstance(node.type, c_ast.FuncDecl)}
    enumerators = [node.name for node in nodes if isinstance(node, c_ast.Enumerator)]
    fields = {node.name: node.decls for node in nodes if isinstance(node, c_ast.Struct) and node.decls}

    sizes = {name: f"sizeof(struct {name})" for name in fields}
    offsets = {
        (name, field.name): f"offsetof(struct {name}, {field.name})" for name in fields for field in fields[name]
    }
    value = _evaluate(header, [*enumerators, *sizes.values(), *offsets.values()])
    return {
        "functions": functions,
        "enumerators": {name: value[name] for name in enumerators},
        "sizes": {name: value[sizes[name]] for name in fields},
        "fields": {
            name: {field.name: (_type_of(field), value[offsets[name, field.name]]) for field in fields[name]}
            for name in fields
        },
    }


def _changes(old, new, prefix=""):
    for name, was in old.items():
        if name not in new:
            yield f"{prefix}{name} is gone"
        elif new[name] != was:
            yield f"{prefix}{name} was {was}, is {new[name]}"


def breaks(old, new):
    """A sentence for each way in which a program compiled against `old` would go wrong with a library of `new`."""
    yield from _changes(old["functions"], new["functions"])
    yield from _changes(old["enumerators"], new["enumerators"])
    for name, old_fields in old["fields"].items():
        if name not in new["fields"]:
            yield f"{name} is gone"
            continue
        yield from _changes(old_fields, new["fields"][name], f"{name}.")
        size = old["sizes"][name]
        if "struct_size" not in old_fields and new["sizes"][name] != size:
            yield f"{name} changed size, and has no struct_size"
        for field, (_, offset) in new["fields"][name].items():
            if field not in old_fields and offset < size:
                yield f"{name}.{field} is at {offset}, within the {size} bytes that old programs pass"
