"""What is hashed is what is compiled, though a heavy template's headers are not read for each look-up."""

import json
import os
import shutil
import time
from pathlib import Path

import pytest

PADDING = "// " + "x" * (2 << 20) + "\n"
PROBE = """
import json, os, kjit
from pathlib import Path

def bytes_read():
    return int(Path("/proc/thread-self/io").read_text().split()[1])

def look(n=1):
    root = Path(os.environ["ROOT"])
    t = kjit.load_jit("t", file=root / "t.cuh", entries=["k<{n}, VALUE>"], params=[kjit.integer("n")],
                      include_dirs=[root / "first", root / "second"])
    before, compiles = bytes_read(), kjit.stats()["compiles"]
    reason = t(n=n).refusal(90)
    print(json.dumps([reason, kjit.stats()["compiles"] > compiles, bytes_read() - before > 2 << 20]), flush=True)
"""
# Why it is refused, whether it was compiled, and whether the big header was read.
COMPILED, REMEMBERED, REREAD = [None, True, True], [None, False, False], [None, False, True]


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


@pytest.fixture(scope="module")
def old_trees(tmp_path_factory):
    """A file's change time can't be set, so they all age together."""
    roots = [tmp_path_factory.mktemp("sources") for _ in range(12)]
    for root in roots:
        write(root / "t.cuh", "#include <lib/big.h>\ntemplate <int N, int V> __global__ void k(int* p) { *p = N * V; }")
        write(
            root / "second/lib/big.h",
            f'{PADDING}#include "value.h"\n#if __has_include(<extra.h>)\n#error extra\n#endif',
        )
        write(root / "second/lib/value.h", "#define VALUE 5\n")
    time.sleep(2.1)
    return roots


@pytest.fixture
def root(old_trees):
    return old_trees.pop()


@pytest.fixture
def run(run_python, root):
    def run_lines(lines="look()", **settings):
        output = run_python(PROBE + lines, **{"ROOT": str(root)} | settings).stdout
        return [json.loads(line) for line in output.splitlines()]

    return run_lines


def symbols(tmp_path):
    """The values of VALUE that were compiled, from the kernels' mangled names."""
    entries = [path.read_bytes() for path in (tmp_path / "cache").rglob("*.kjit")]
    return sorted((n, v) for entry in entries for n in range(4) for v in range(9) if b"kILi%dELi%dE" % (n, v) in entry)


def test_a_new_process_reads_no_header_for_a_hit(run):
    assert run() == [COMPILED]
    assert run() == [REMEMBERED]


def test_nor_does_a_further_specialization_with_no_cache(run):
    assert run("look(1); look(2)", KJIT_CACHE_DIR="/dev/null/cache") == [COMPILED, [None, True, False]]


EDIT = """
def edit(value):
    path = Path(os.environ["ROOT"]) / "second/lib/value.h"
    before = path.stat()
    path.write_text(f"#define VALUE {value}\\n")
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert (path.stat().st_size, path.stat().st_mtime_ns) == (before.st_size, before.st_mtime_ns)
"""


def test_an_edit_that_keeps_size_and_modification_time_is_compiled(run, tmp_path):
    assert run(EDIT + "look(1); edit(6); look(2); edit(7); look(3)") == [COMPILED] * 3
    assert run(EDIT + "edit(8); look(3)") == [COMPILED]
    assert symbols(tmp_path) == [(1, 5), (2, 6), (3, 7), (3, 8)]


def test_a_file_too_new_to_trust_is_read_again(run, root):
    future = time.time() + 3600
    os.utime(root / "second/lib/big.h", (future, future))
    assert run() == [COMPILED]
    assert run() == [REREAD]


def test_a_touched_file_compiles_nothing(run, root):
    run()
    (root / "second/lib/big.h").touch()
    assert run() == [REREAD]


def test_a_file_that_was_only_looked_for_may_change(run, root):
    write(root / "first/cuda/std/version", "")  # That it is there says whose libcu++ the next line asks about.
    write(root / "second/lib/value.h", "#define VALUE 5\n#if __has_include(<cuda/std/tuple>)\n#endif\n")
    assert run() == [COMPILED]
    write(root / "first/cuda/std/version", "// edited")
    assert run() == [REMEMBERED]


def test_a_header_that_appears_earlier_in_the_search_wins(run, root, tmp_path):
    run()
    write(root / "first/lib/big.h", "#define VALUE 6\n")
    run()
    assert symbols(tmp_path) == [(1, 5), (1, 6)]


def test_a_header_that_appears_or_goes_is_noticed(run, root):
    run()
    write(root / "second/extra.h", "")
    assert "#error directive: extra" in run()[0][0]
    (root / "second/extra.h").unlink()
    (root / "second/lib/value.h").unlink()
    assert "value.h" in run()[0][0]


def test_a_folder_that_is_swapped_for_an_old_one_is_noticed(run, root, tmp_path):
    run()
    shutil.copytree(root / "second", root / "other")
    write(root / "other/lib/value.h", "#define VALUE 6\n")
    (root / "second").rename(root / "former")
    (root / "second").symlink_to("other")
    run()
    assert symbols(tmp_path) == [(1, 5), (1, 6)]


def test_a_survey_that_is_damaged_or_of_another_format_is_made_again(run, tmp_path):
    run()
    (survey,) = (tmp_path / "cache/v1/surveys").iterdir()
    whole = survey.read_bytes()
    assert whole.startswith(b"kjitsurv\1\0\0\0\0\0\0\0")
    for damaged in (whole[:16], whole.replace(b"value.h", b"valve.h"), whole[:8] + b"\2" + whole[9:]):
        survey.write_bytes(damaged)
        assert run() == [REREAD]
        assert survey.read_bytes() == whole


def test_the_oldest_surveys_make_room(run, tmp_path):
    shelf = tmp_path / "cache/v1/surveys"
    for name in ["notes.txt", *(f"{number:032x}" for number in range(256))]:
        write(shelf / name, "")
    os.utime(shelf / f"{7:032x}", (1, 1))
    os.utime(shelf / "notes.txt", (0, 0))
    run()
    assert len(list(shelf.iterdir())) == 257
    assert not Path(shelf / f"{7:032x}").exists()
