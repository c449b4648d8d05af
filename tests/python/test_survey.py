"""tools/survey, on a library of two files."""

from pathlib import Path

import pytest

CHECKS = """
#include <torch/extension.h>
#include <stdexcept>
inline void check(bool ok) { if (!ok) throw std::runtime_error("}"); }
constexpr int twice(int n) { return 2 * n; }
"""
KERNEL = """
#include "checks.h"
namespace library {
struct Params {
  int* out;
  __host__ Params(int* p) : out(p) {}
  __device__ void set(int n) const { *out = n; }
};
inline void validate(int n) { check(n > 0); }
__global__ void fill(Params params) { params.set(twice(VALUE)); }
inline void launch(int* p) { fill<<<1, 1>>>(Params(p)); }
}
"""


@pytest.fixture
def survey(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "tools")
    from survey import cli

    return cli


def test_guarding_removes_host_code_and_keeps_device_code(survey, tmp_path):
    library = tmp_path / "library"
    library.mkdir()
    (library / "checks.h").write_text(CHECKS)
    (library / "fill.cuh").write_text(KERNEL)
    assert "torch/extension.h" in survey.first_error(library / "fill.cuh", [], ["-DVALUE=1"])

    guarded = survey.guarded_copy(library, tmp_path / "guarded") / "fill.cuh"
    assert survey.first_error(guarded, [], ["-DVALUE=1"]) is None
    assert survey.first_error(guarded, [], []) == 'fill.cuh: identifier "VALUE" is undefined'
