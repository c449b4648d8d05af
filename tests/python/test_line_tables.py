"""Line tables name files that a profiler can open."""

import os
import re
import shutil
from pathlib import Path

LINES = """
import kjit
own = kjit.load_jit("own", source="__global__ void k(int* p) { *p = 1234; }", entries=["k"])
print([spec.refusal(90) for spec in (own(), kjit.builtin("store_cache")(row_bytes=2048))], kjit.stats()["compiles"])
"""


def files_in_line_tables(cache):
    """A table has a list of folders and then one of files, as strings that end in NUL."""
    found = set()
    for entry in cache.rglob("*.kjit"):
        table = re.search(rb"(/[^\0]*/sources)\0\0(.*)", entry.read_bytes(), re.DOTALL)
        assert table is not None
        names = re.findall(rb"[0-9a-f]{32}-[\w.]+(?=\0)", table[2])
        found |= {Path(table[1].decode(), name.decode()) for name in names}
    return found


def test_the_switch_gives_any_kernel_a_line_table_whose_files_exist(run_python, tmp_path):
    cache = tmp_path / "cache"
    assert run_python(LINES, KJIT_LINE_INFO="1").stdout == "[None, None] 2\n"
    files = files_in_line_tables(cache)
    texts = {path.name[33:]: path.read_text() for path in files}
    assert texts["own.cuh"] == "__global__ void k(int* p) { *p = 1234; }"
    assert any("__global__" in text for name, text in texts.items() if name != "own.cuh")

    shutil.rmtree(cache / "v1/sources")
    assert run_python(LINES, KJIT_LINE_INFO="1").stdout == "[None, None] 0\n"
    assert all(path.is_file() for path in files)

    elsewhere = {"KJIT_CACHE_DIR": str(tmp_path / "other"), "KJIT_CACHE_READ_DIRS": str(cache), "KJIT_NO_COMPILE": "1"}
    assert run_python(LINES, KJIT_LINE_INFO="1", **elsewhere).stdout == "[None, None] 0\n"
    assert run_python(LINES).stdout == "[None, None] 2\n"


def test_a_sources_date_is_not_in_the_cubin(run_python, tmp_path):
    source = tmp_path / "k.cuh"
    source.write_text("__global__ void k(int* p) { *p = 1; }")
    script = f"import kjit; assert kjit.load_jit('k', file='{source}', entries=['k'])().can_use(90)"
    for date in (1, 1_700_000_000):
        os.utime(source, (date, date))
        run_python(script, KJIT_LINE_INFO="1", KJIT_CACHE_DIR=str(tmp_path / str(date)))
    first, second = (entry.read_bytes() for entry in tmp_path.rglob("*.kjit"))
    assert first == second
