"""A C++ program built against another release's headers stops, rather than misread this release's structs."""

import os
import re
import shutil
import subprocess

import pytest

LIBRARY = """
#include "kjit/target.hpp"
kjit::Target kjit::Target::parse(std::string_view) { return {}; }
"""
PROGRAM = """
#include "kjit/target.hpp"
int main() { return kjit::Target::parse("sm_90").sm == 90 ? 0 : 1; }
"""


def run(*command, **options):
    return subprocess.check_output(command, text=True, **options)


def test_every_cpp_symbol_names_this_release(build):
    major, minor, _ = run(build / "bin/kjit", "--version").split()[1].split(".")
    exported = run("nm", "--dynamic", "--defined-only", "--demangle", "--just-symbols", build / "lib/libkjit.so.0")
    cpp = [symbol for symbol in exported.splitlines() if not symbol.startswith("kjit_")]
    assert cpp
    # A tag among the parameters would do, but only until they change.
    assert [symbol for symbol in cpp if f"[abi:v{major}_{minor}]" not in symbol.partition("(")[0]] == []


def build_and_run(include_dir, folder):
    """Links the program against a library made from the same headers, and runs it on this build's."""
    compiler = [os.environ["CXX"], "-std=c++20", "-I", include_dir, "-xc++", "-"]
    run(*compiler, "-shared", "-fPIC", "-Wl,-soname,libkjit.so.0", "-o", folder / "libkjit.so", input=LIBRARY)
    run(*compiler, "-L", folder, "-lkjit", "-o", folder / "program", input=PROGRAM)
    return subprocess.run([folder / "program"], capture_output=True, text=True, check=False)


def test_a_program_built_against_these_headers_runs(include_dir, tmp_path):
    assert build_and_run(include_dir, tmp_path).returncode == 0


@pytest.mark.parametrize(
    ("header", "pattern", "replacement"),
    [
        pytest.param("export.h", r"abi_tag\(.*", "))", id="0.1, which had no tag"),
        pytest.param("version.h", r"(?<=#define KJIT_VERSION_MINOR )\d+", "999", id="a later release"),
    ],
)
def test_a_program_built_against_other_headers_stops(include_dir, tmp_path, header, pattern, replacement):
    other = shutil.copytree(include_dir, tmp_path / "include")
    path = other / "kjit" / header
    path.write_text(re.sub(pattern, replacement, path.read_text()))
    done = build_and_run(other, tmp_path)
    assert done.returncode != 0
    assert "undefined symbol: _ZN4kjit6Target" in done.stderr
