"""The author's loop: looking at a build, and reloading after an edit."""

import ctypes as c

import pytest
from redis_server import eventually
from stand_in import ExchangeArray

import kjit

SPILLS = """
template <int N>
__global__ void crowded(float* p) {
  __shared__ float tile[N];
  float held[96];
  _Pragma("unroll") for (int i = 0; i < 96; ++i) held[i] = p[i * N + threadIdx.x];
  tile[threadIdx.x] = held[0];
  __syncthreads();
  _Pragma("unroll") for (int i = 0; i < 96; ++i) p[i * N + threadIdx.x] = held[95 - i] * tile[i];
}
__global__ void idle() {}
"""


def test_registers_spills_and_ptx_need_no_gpu():
    entries, params = ["crowded<{n}>", "idle"], [kjit.integer("n")]
    spec = kjit.load_jit("c", source=SPILLS, entries=entries, params=params, options=["--maxrregcount=32"])(n=128)
    built = spec.inspect(80)
    crowded, idle = built.entries
    assert (crowded.expression, crowded.registers, crowded.shared_bytes) == ("crowded<128>", 32, 512)
    assert crowded.spill_bytes > 0 == idle.spill_bytes
    assert (built.arch, built.cubin[:4]) == ("sm_80", b"\x7fELF")
    assert f".entry {crowded.symbol}(" in spec.ptx(80)


def test_the_generated_source_is_there_for_a_spec_that_does_not_compile():
    params = [kjit.dtype("t")]
    template = kjit.load_jit("broken", source="oops", entries=["k<{t}>"], params=params, defines=["T={t}"])
    before = kjit.stats()
    source = template(t="fp32").source("sm_86")
    assert source.startswith("// options: -arch=sm_86 ")
    assert "-DT=float" in source
    assert "// entry: k<float>\n" in source
    assert "#include <broken" in source
    assert kjit.stats() == before


@pytest.fixture
def edited(tmp_path):
    """A template whose kernel's name is in a header, and the function that edits that."""
    (tmp_path / "k.cuh").write_text('#include "name.h"\n__global__ void NAME() {}\n')

    def edit(text):
        (tmp_path / "name.h").write_text(text)

    edit("#define NAME first")
    return kjit.load_jit("k", file=tmp_path / "k.cuh", entries=["NAME"]), edit


def test_a_specialization_in_hand_follows_a_reload_and_nothing_else_does(driver, edited):
    template, edit = edited
    spec, bystander = template(), kjit.load_jit("other", source="__global__ void other() {}", entries=["other"])()
    spec.launch(grid=1, block=1)
    bystander.launch(grid=1, block=1)
    edit("#define NAME second")
    spec.launch(grid=1, block=1)
    template.reload()
    loads = driver.calls("cuModuleLoadData")
    for each in spec, spec, bystander:
        each.launch(grid=1, block=1)

    names = [launch.symbol[3:-1] for launch in driver.launches]
    assert names == [b"first", b"other", b"first", b"second", b"second", b"other"]
    assert driver.calls("cuModuleLoadData") == loads + 1


def test_a_reload_takes_back_a_yes_and_a_no(driver, edited):
    template, edit = edited
    spec = template()
    assert spec.can_use(90)
    spec.launch(grid=1, block=1)
    edit("#error half done")
    template.reload()
    assert not spec.ready()
    assert "half done" in spec.refusal(90)
    with pytest.raises(kjit.CompileError, match="half done"):
        spec.launch(grid=1, block=1)

    edit("#define NAME third")
    template.reload()
    eventually(spec.ready)
    assert "third" in spec.inspect(90).entries[0].symbol


def test_a_tunable_op_follows_a_reload_that_moves_its_fields(driver, tmp_path):
    path = tmp_path / "k.cuh"
    path.write_text("struct P { int rows, width; }; __global__ void k(P) {}")
    template = kjit.load_jit("k", file=path, entries=["k"], params=[kjit.integer("block", tunable=[32, 64])])
    op = kjit.op(template, "x: bf16[rows, width]", args="{rows, width}", grid=1, block="{block}")
    op(ExchangeArray(3, 8))
    path.write_text("struct P { int width, rows; }; __global__ void k(P) {}")
    template.reload()
    op(ExchangeArray(3, 8))
    assert [(c.c_int * 2).from_address(launch.arguments)[:] for launch in driver.launches] == [[3, 8], [8, 3]]
