"""Reads `kjit list --json` on stdin, and writes or checks each generated file."""

import argparse
import json
import re
import subprocess
import sys
from pathlib import Path

from . import c, python
from .declarations import Kernel, read_kernels

_FORMATTERS = {".py": [sys.executable, "-m", "ruff", "format", "--stdin-filename"]}
_FORMATTERS |= {suffix: ["clang-format-19", "--assume-filename"] for suffix in (".h", ".hpp", ".cpp")}


def _cpp_header() -> str:
    includes = "".join(f'#include "kjit/ops/{path.name}"\n' for path in Path("include/kjit/ops").glob("*.hpp"))
    return f"#pragma once\n\n// Every built-in op. {c.NOTICE}\n\n{includes}"


def _with_table(page: str, kernels: list[Kernel]) -> str:
    def names(words: list[str]) -> str:
        return ", ".join(f"`{word}`" for word in words)

    rows = ["| Kernel | Key parameters | C++, in `kjit::ops` | C | Python, in `kjit` |", "|---|---|---|---|---|"]
    for kernel in filter(lambda kernel: kernel.is_public, kernels):
        calls = [function for function in kernel.functions if not function.is_query]
        cells = [
            f"[`{kernel.name}`](#{_section(page, kernel.name)})",
            names([name for name in kernel.params if name != "pdl"]) or "none",
            names([call.name for call in calls]),
            names([f"kjit_{call.name}" for call in calls]),
            names([call.python_name for call in calls]),
        ]
        rows.append(f"| {' | '.join(cells)} |")
    return re.sub(r"(?<=writes this table\. -->\n)(\|.*\n)+", "\n".join(rows) + "\n", page)


def _section(page: str, kernel: str) -> str:
    """The anchor of the heading that names the kernel."""
    heading = re.search(rf"^## (.*\b{kernel}\b.*)$", page, re.MULTILINE)
    if not heading:
        sys.exit(f"generate: docs/ops.md has no heading that names {kernel}")
    return re.sub(r"[^\w-]", "", heading[1].lower().replace(" ", "-"))


def _formatted(path: Path, text: str) -> str:
    if path.suffix not in _FORMATTERS:
        return text
    return subprocess.check_output([*_FORMATTERS[path.suffix], str(path)], input=text, encoding="utf-8")


def main() -> None:
    parser = argparse.ArgumentParser(prog="tools/generate")
    parser.add_argument("--check", action="store_true", help="write nothing, and fail if a file is stale")
    check = parser.parse_args().check
    kernels = read_kernels(json.load(sys.stdin))
    texts = {
        "include/kjit/ops.h": c.header(kernels),
        "include/kjit/ops.hpp": _cpp_header(),
        "runtime/capi/ops.cpp": c.entry_points(kernels),
        "runtime/python/kjit/_ops.py": python.module(kernels),
        "docs/ops.md": _with_table(Path("docs/ops.md").read_text(encoding="utf-8"), kernels),
    }
    fresh = {Path(name): _formatted(Path(name), text) for name, text in texts.items()}
    stale = [path for path, text in fresh.items() if not path.exists() or path.read_text(encoding="utf-8") != text]
    if check and stale:
        sys.exit(f"generate: stale: {', '.join(map(str, stale))}; run tools/generate")
    for path in stale:
        path.write_text(fresh[path], encoding="utf-8")
        print(f"wrote {path}")


main()
