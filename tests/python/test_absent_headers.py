"""A host that doesn't compile needs no headers."""

import re
import shutil

import pytest

ASK = """
import os, kjit
t = kjit.load_jit("t", file=os.environ["ROOT"] + "/t.cuh", entries=["k<{dtype}>"], params=[kjit.dtype("dtype")],
                  include_dirs=[os.environ["ROOT"] + "/include"])
print(t(dtype="bf16").refusal(90))
"""
TEMPLATE = """
#include "lib/outer.h"
#include "near.h"
template <class T> __global__ void k(T* p) { p[INNER] = p[NEAR]; }
"""
FILES = {
    "t.cuh": TEMPLATE,
    "near.h": "#define NEAR 1\n",
    # With this toolkit header the dtype is __nv_bfloat16, and without it kjit::Bf16.
    "include/lib/outer.h": '#include <cuda_bf16.h>\n#include "inner.h"\n',
    "include/lib/inner.h": "#define INNER 2\n",
}


@pytest.fixture
def root(tmp_path):
    (tmp_path / "src/include/lib").mkdir(parents=True)
    for name, text in FILES.items():
        (tmp_path / "src" / name).write_text(text)
    return tmp_path / "src"


@pytest.fixture
def ask(run_python, root):
    def answer(compiles=False, **settings):
        settings = {"ROOT": str(root), "KJIT_NO_COMPILE": str(int(not compiles))} | settings
        return run_python(ASK, **settings).stdout.strip()

    assert answer(compiles=True) == "None"
    return answer


def test_absent_headers_are_taken_on_trust(ask, root, tmp_path):
    shutil.rmtree(root / "include")
    assert ask() == "None"
    (root / "near.h").unlink()
    (tmp_path / "cache/v1/kjit-index").unlink()
    layer = {"KJIT_CACHE_DIR": str(tmp_path / "empty"), "KJIT_CACHE_READ_DIRS": str(tmp_path / "cache")}
    assert ask(compiles=True, KJIT_NVRTC_LIBRARY=str(tmp_path / "none.so"), **layer) == "None"
    assert "could not open source file" in ask(compiles=True)


def test_those_that_it_has_must_match(ask, root):
    (root / "include/lib/outer.h").unlink()  # Nothing now leads to inner.h.
    for name in ("t.cuh", "near.h", "include/lib/inner.h"):
        (root / name).write_text(FILES[name] + "\n")
        assert "is not cached" in ask(), name
        (root / name).write_text(FILES[name])
    assert ask() == "None"


def test_two_builds_that_only_an_absent_header_tells_apart_are_refused(ask, root):
    (root / "include/lib/inner.h").write_text("#define INNER 3\n")
    assert ask(compiles=True) == "None"
    (root / "include/lib/outer.h").unlink()
    assert ask() == "None"
    (root / "include/lib/inner.h").unlink()
    assert re.search(r"not cached \(2 cached builds agree.* such as lib/", ask())
