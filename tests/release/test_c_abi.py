"""A C program built against any released kjit.h runs on this library."""

import ctypes
import shutil
from pathlib import Path

import pytest

pytest.importorskip("pycparser")

import c_api


@pytest.fixture(scope="module")
def current(include_dir):
    return c_api.describe(c_api.flatten(include_dir))


def test_the_header_keeps_every_function_enumerator_and_layout(record, current):
    assert list(c_api.breaks(c_api.describe((record / "kjit.i").read_text()), current)) == []


def test_the_library_exports_every_function_under_its_first_soname(build, current):
    library = build / "lib/libkjit.so.0"
    assert "[libkjit.so.0]" in c_api.run("readelf", "--dynamic", library)
    loaded = ctypes.CDLL(str(library))
    assert [name for name in current["functions"] if not hasattr(loaded, name)] == []


def test_a_program_built_against_the_released_header_runs_every_op(record, build, tmp_path):
    (tmp_path / "kjit").mkdir()
    shutil.copy(record / "kjit.i", tmp_path / "kjit/kjit.h")
    here, program = Path(__file__).parent, tmp_path / "program"
    flags = ["-Wall", "-Werror", "-I", tmp_path, "-I", here.parent, "-L", build / "lib"]
    c_api.run(c_api.CC, here / "old_program.c", "-o", program, *flags, "-lkjit", "-lkjit_fake_cuda")
    assert c_api.run(program) == "8 launches\n"


def breaks_after(record, old_text, new_text):
    header = (record / "kjit.i").read_text()
    assert old_text in header
    return list(c_api.breaks(c_api.describe(header), c_api.describe(header.replace(old_text, new_text))))


@pytest.mark.parametrize(
    ("old_text", "new_text", "finding"),
    [
        ("} kjit_qknorm_rope_args", "int32_t extra; } kjit_qknorm_rope_args", "extra is at 84, within the 88 bytes"),
        ("int32_t ignore_environment;", "int32_t ignore_environment, extra;", "kjit_config.extra is at 20"),
        ("int64_t least;\n  int64_t most;", "int64_t most;\n  int64_t least;", "kjit_param.least was"),
        ("float eps;", "int32_t eps;", "kjit_qknorm_rope_args.eps was"),
        ("int64_t sorted;", "", "kjit_topk_args.sorted is gone"),
        ("} kjit_arg;", "int64_t extra; } kjit_arg;", "kjit_arg changed size"),
        ("} kjit_param;", "} __attribute__((packed)) kjit_param;", "kjit_param.one_of was"),
        ("KJIT_ERROR_IO = 7", "KJIT_ERROR_IO = 9", "KJIT_ERROR_IO was 7, is 9"),
        ("kjit_topk_v1(", "kjit_topk(", "kjit_topk_v1 is gone"),
        ("int64_t static_threshold", "int32_t static_threshold", "kjit_plan_topk_v2 was"),
    ],
)
def test_the_check_finds_a_break(first_record, old_text, new_text, finding):
    assert finding in "\n".join(breaks_after(first_record, old_text, new_text))


@pytest.mark.parametrize(
    ("old_text", "new_text"),
    [
        ("} kjit_qknorm_rope_args", "int64_t extra; } kjit_qknorm_rope_args"),
        ("} kjit_status;", ", KJIT_EXTRA = 9 } kjit_status; void kjit_extra(void);"),
        ("int64_t static_threshold", "int64_t threshold"),
    ],
)
def test_the_check_allows_an_addition(first_record, old_text, new_text):
    assert breaks_after(first_record, old_text, new_text) == []
