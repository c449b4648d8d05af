"""A user's own template: declaring it, and what its launch passes to the driver."""

import ctypes as c

import pytest
from stand_in import CPU, CUDA, ExchangeArray, stream_of, struct

import kjit

Pair = struct(first=c.c_int32, second=c.c_float)
FIELDS = {
    "data": c.c_void_p,
    "spare": c.c_void_p,
    "small": c.c_int8,
    "count": c.c_uint32,
    "wide": c.c_int64,
    "factor": c.c_float,
    "precise": c.c_double,
    "flag": c.c_bool,
    "pair": Pair,
}
SOURCE = """
struct Pair { int first; float second; };
__global__ void everything(float*, void*, signed char, unsigned, long, float, double, bool, Pair) {}
__global__ void nothing() {}
"""


@pytest.fixture(scope="module")
def kernel():
    return kjit.load_jit("mixed", source=SOURCE, entries=["everything", "nothing"])()


def values(**changes):
    data = ExchangeArray(8, dtype="fp32", device=(CUDA, 1))
    good = (data, None, -128, 2**32 - 1, -(2**63), 2, 0.1, True, Pair(7, 0.5))
    return list((dict(zip(FIELDS, good, strict=True)) | changes).values())


def test_values_are_converted_to_the_kernels_types(driver, kernel):
    args = values()
    kernel.launch(*args, grid=(4, 2), block=32, cluster=2, shared_bytes=70000)

    got = driver.only_arguments(struct(**FIELDS))
    assert [getattr(got, name) for name in FIELDS][:-1] == [args[0].address, *args[1:-1]]
    assert (got.pair.first, got.pair.second) == (7, 0.5)
    (launch,) = driver.launches
    assert (launch.grid[:], launch.block[:], launch.cluster[:]) == ([4, 2, 1], [32, 1, 1], [2, 1, 1])
    assert (launch.shared_bytes, launch.device, launch.stream) == (70000, 1, stream_of(1))


def test_bytes_pass_a_struct_and_c_void_p_an_address(driver, kernel):
    kernel.launch(*values(pair=bytes(Pair(-3, 2)), spare=c.c_void_p(0x1230)), grid=1, block=1)
    got = driver.only_arguments(struct(**FIELDS))
    assert (got.pair.first, got.pair.second, got.spare) == (-3, 2, 0x1230)


def test_the_entry_and_stream_can_be_chosen(driver, kernel):
    kernel.launch(grid=1, block=1, entry=1, stream=0x77)
    kernel.launch(grid=1, block=1, entry=1)
    assert [(launch.symbol, launch.stream) for launch in driver.launches] == [
        (b"_Z7nothingv", 0x77),
        (b"_Z7nothingv", None),
    ]


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"data": ExchangeArray(8, dtype="fp16")}, ValueError, "argument 1 is a pointer to fp16"),
        ({"data": ExchangeArray(8, dtype="fp32", device=(CPU, 0))}, ValueError, "argument 1 is on the host"),
        ({"spare": ExchangeArray(8)}, ValueError, "argument 2 is on cuda:0"),
        ({"spare": 4096}, TypeError, "argument 2 has type int"),
        ({"small": 128}, ValueError, "argument 3 is 128, which does not fit an int8"),
        ({"small": -129}, ValueError, "argument 3 is -129"),
        ({"count": -1}, ValueError, "argument 4 is -1, which does not fit a uint32"),
        ({"count": 2**32}, ValueError, "argument 4 is 4294967296"),
        ({"count": 1.0}, TypeError, "argument 4 has type float"),
        ({"wide": 2**63}, ValueError, "argument 5 .* does not fit an int64"),
        ({"wide": ExchangeArray(1, device=(CUDA, 1))}, ValueError, "argument 5 is a pointer"),
        ({"factor": 1e39}, ValueError, "argument 6 .* does not fit a float"),
        ({"precise": "1"}, TypeError, "argument 7 has type str"),
        ({"flag": 2}, ValueError, "argument 8 is 2, which does not fit a bool"),
        ({"pair": b"1234"}, ValueError, "argument 9 is a struct of 4 bytes"),
        ({"pair": 8}, TypeError, "argument 9 has type int"),
        ({"extra": 1}, ValueError, "the kernel takes 9 arguments, not 10"),
    ],
)
def test_an_argument_that_does_not_fit_launches_nothing(driver, kernel, change, error, message):
    with pytest.raises(error, match=f"^mixed: {message}"):
        kernel.launch(*values(**change), grid=1, block=1)
    assert not driver.launches


@pytest.mark.parametrize(
    ("option", "message"),
    [
        ({"grid": -1}, "grid is -1"),
        ({"block": (1, 1, 1, 1)}, "block has 4 sizes"),
        ({"cluster": 1.5}, "cluster has type float"),
        ({"entry": 2}, "there is no entry point 2"),
    ],
)
def test_a_bad_launch_option_is_named(driver, kernel, option, message):
    with pytest.raises((TypeError, ValueError), match=message):
        kernel.launch(*values(), **{"grid": 1, "block": 1} | option)
    assert not driver.launches


@pytest.fixture(scope="module")
def template(tmp_path_factory):
    headers, folder = tmp_path_factory.mktemp("headers"), tmp_path_factory.mktemp("templates")
    (headers / "modes.cuh").write_text("enum Mode { fast, exact };\n")
    (folder / "tuned.cuh").write_text("""
        #include <modes.cuh>
        template <int Width, class T, bool Flip, Mode M> __global__ void tuned() {
          static_assert(TWICE == 2 * Width && FROM_OPTION == 5);
          static_assert(Width != 64, "no 64 today");
        }
    """)
    params = [
        kjit.integer("width", least=8, most=64, multiple_of=8),
        kjit.dtype("type", one_of=["fp32", "int32"], default="float32"),
        kjit.boolean("flip", default=False),
        kjit.choice("mode", ["fast", "exact"], default="fast"),
        kjit.pdl(),
    ]
    return kjit.load_jit(
        "tuned",
        file=folder / "tuned.cuh",
        entries=["tuned<{width}, {type}, {flip}, {mode}>"],
        params=params,
        defines=["TWICE=2*{width}"],
        include_dirs=[headers],
        options=["-DFROM_OPTION=5"],
        min_arch="sm_80",
    )


def test_parameters_choose_the_instantiation(driver, template):
    template(width=16).launch(grid=1, block=1)
    template(width=8, type="int32", flip=True, mode="exact", pdl=False).launch(grid=1, block=1)
    assert [(launch.symbol, launch.pdl) for launch in driver.launches] == [
        (b"_Z5tunedILi16EfLb0EL4Mode0EEvv", 1),
        (b"_Z5tunedILi8EiLb1EL4Mode1EEvv", 0),
    ]


@pytest.mark.parametrize(
    ("given", "arch", "reason"),
    [
        ({"width": 12}, 90, "width=12 is not a multiple of 8 from 8 to 64"),
        ({"width": 8, "type": "bf16"}, 90, "type=bf16 is not fp32 or int32"),
        ({"width": 8}, "7.5", "needs sm_80 or later"),
        ({"width": 64}, "sm_90", "no 64 today"),
    ],
)
def test_a_no_has_a_reason(template, given, arch, reason):
    assert not template(**given).can_use(arch)
    assert reason in template(**given).refusal(arch)


def test_a_yes_has_none(template):
    assert template(width=16).can_use(90)
    assert template(width=16).refusal(90) is None


@pytest.mark.usefixtures("driver")
def test_a_compile_error_carries_the_file_and_line(template):
    with pytest.raises(kjit.CompileError, match=r"tuned\.cuh\(5\).*no 64 today"):
        template(width=64).launch(grid=1, block=1)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({}, "width is missing"),
        ({"width": 8.5}, "width=8.5"),
        ({"width": 8, "depth": 1}, "depth"),
        ({"width": [8, 16]}, r"width=\[8, 16\] is not one value"),
        ({"width": "8 pdl=false"}, "is not one value"),
    ],
)
def test_malformed_values_are_named(template, given, message):
    with pytest.raises(kjit.InvalidArgumentError, match=message):
        template(**given)


def test_a_malformed_declaration_is_refused_at_once():
    with pytest.raises(kjit.InvalidArgumentError, match="either a file or a source"):
        kjit.load_jit("empty", entries=["f"])
    with pytest.raises(TypeError, match="entries is a str"):
        kjit.load_jit("one", source="//", entries="f")
    with pytest.raises(TypeError, match="its values are a str"):
        kjit.choice("mode", "sum")
