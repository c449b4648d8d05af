"""kjit.op on the stand-in driver: what a call passes to it, and what a call or a declaration is refused for."""

import contextlib
import copy
import ctypes as c
import math
import re
import struct as packing
import sys

import pytest
from stand_in import CPU, CUDA, ExchangeArray, LegacyArray, stream_of, struct

import kjit

SOURCE = """
#include <kjit/prelude.cuh>
template <int kWidth, class T> __global__ void scale_rows(T*, long, float) {}
__global__ void numbers(void*, long, double) {}
__global__ void narrow(void*, signed char, unsigned short, bool, float, kjit::Fp16, kjit::Bf16) {}
__global__ void pair(const float*, int*, long, long) {}
__global__ void outputs(float*, float*, long, long) {}
"""
NUMBERS = struct(data=c.c_void_p, whole=c.c_int64, real=c.c_double)
PAIR = struct(first=c.c_void_p, second=c.c_void_p, a=c.c_int64, b=c.c_int64)


class Array(ExchangeArray):
    def __init__(self, *shape, **options):
        super().__init__(*shape, **options)
        self.shape, self.options = shape, options

    def new_empty(self, *sizes):
        return Array(*sizes if sizes != ((),) else (), dtype=self.options["dtype"], device=self.device)


def floats(*shape, **options):
    return Array(*shape, dtype="fp32", **options)


def ints(*shape, **options):
    return Array(*shape, dtype="int32", **options)


@pytest.fixture(scope="module")
def scale():
    params = [kjit.integer("width", multiple_of=8), kjit.dtype("dtype", one_of=["bf16", "fp16"])]
    return kjit.load_jit("scale", source=SOURCE, entries=["scale_rows<{width}, {dtype}>"], params=params)


@pytest.fixture(scope="module")
def scale_(scale):
    signature = "x: {dtype}[rows, {width}] mut, factor: float = 2"
    return kjit.op(scale, signature, args="x, x.stride(0), factor", grid="rows", block=128)


@pytest.fixture(scope="module")
def plain():
    """Makes ops of one cubin."""
    entries = ["numbers", "narrow", "pair", "outputs"]
    template = kjit.load_jit("plain", source=SOURCE, entries=entries)

    def make(entry, signature, args, **rest):
        place = entries.index(entry) if entry in entries else entry
        return kjit.op(template, signature, args=args, entry=place, **{"grid": 1, "block": 1} | rest)

    return make


def last_arguments(driver, layout):
    launch = driver.launches[-1]
    return layout.from_buffer_copy(c.string_at(launch.arguments, launch.argument_bytes).ljust(c.sizeof(layout)))


@contextlib.contextmanager
def refused(driver, message, error=kjit.InvalidArgumentError):
    with pytest.raises(error, match=re.escape(message)):
        yield
    assert not driver.launches


@pytest.mark.parametrize("kind", [ExchangeArray, LegacyArray])
def test_the_key_and_the_launch_come_from_the_tensor(driver, scale_, kind):
    x = kind(5, 64, strides=(192, 1), device=(CUDA, 1))
    assert scale_(x, 0.5) is None

    got = driver.only_arguments(struct(x=c.c_void_p, stride=c.c_int64, factor=c.c_float))
    assert (got.x, got.stride, got.factor) == (x.address, 192, 0.5)
    (launch,) = driver.launches
    assert launch.symbol == b"_Z10scale_rowsILi64EN4kjit4Bf16EEvPT0_lf"
    assert (launch.grid[:], launch.block[:], launch.device) == ([5, 1, 1], [128, 1, 1], 1)
    assert launch.stream == (stream_of(1) if kind is ExchangeArray else None)


def test_a_call_runs_no_python(driver, scale_):
    x = Array(5, 64)
    scale_(x)
    called = []
    sys.setprofile(lambda frame, event, _: event == "call" and called.append(frame.f_code.co_name))
    scale_(x, factor=3)
    sys.setprofile(None)
    assert called == ["_borrow", "_current_stream", "stream_of"]  # The stand-in for PyTorch's C functions.
    assert len(driver.launches) == 2


def test_after_a_yes_no_call_compiles(driver, scale_):
    x = Array(2, 24, dtype="fp16")
    assert repr(scale_.spec(x)) == "<kjit.Specialization scale width=24 dtype=fp16>"
    assert scale_.template(width=24, dtype="fp16").can_use()
    compiles = kjit.stats()["compiles"]
    copy.deepcopy(scale_)(x)
    assert (kjit.stats()["compiles"], len(driver.launches)) == (compiles, 1)


def test_an_empty_tensor_launches_nothing(driver, scale_):
    scale_(Array(0, 64))
    assert not driver.launches


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda op: op(Array(64)), ValueError, "scale: x has shape [64], expected [rows, {width}]"),
        (lambda op: op(Array(1, 1, 1, 2, 64)), ValueError, "scale: x has rank 5"),
        (lambda op: op(Array(2, 64, strides=(128, 2))), ValueError, "expected a stride of 1 in dimension 1"),
        (lambda op: op(Array(2, 64, strides=(0, 1))), ValueError, "expected elements that don't overlap"),
        (lambda op: op(Array(2, 64, device=(CPU, 0))), ValueError, "scale: x is on the host"),
        (lambda op: op(Array(2, 64, byte_offset=1)), ValueError, "expected an address aligned for bf16"),
        (lambda op: op(Array(2, 12)), kjit.UnsupportedError, "scale: width=12 is not a multiple of 8"),
        (lambda op: op(floats(2, 64)), kjit.UnsupportedError, "scale: dtype=fp32 is not bf16 or fp16"),
        (lambda op: op(Array(2, 64), 1e39), ValueError, "argument 3 is a float, which can't hold factor = 1e+39"),
        (lambda op: op(Array(2, 64), "2"), TypeError, "scale: factor has type str, expected a float"),
        (lambda op: op(None), TypeError, "scale: x has type NoneType, expected a tensor"),
        (lambda op: op(), TypeError, "scale: x is missing"),
        (lambda op: op(Array(2, 64), 1, 2), TypeError, "scale: takes 2 arguments, not 3"),
        (lambda op: op(Array(2, 64), 1, factor=2), TypeError, "scale: factor is given twice"),
        (lambda op: op(Array(2, 64), scale=2), TypeError, "scale: there is no argument scale"),
    ],
)
def test_a_wrong_call_is_refused_by_name(driver, scale_, call, error, message):
    with refused(driver, message, error):
        call(scale_)


@pytest.mark.parametrize(
    ("signature", "x", "y", "message"),
    [
        ("x: fp32[n], y: int32[n]", floats(4), ints(5), "y has shape [5], expected [n] with n = 4 to match x"),
        ("x: fp32[n], y: int32[2 * n]", floats(4), ints(4), "y has shape [4], expected [2 * n] with 2 * n = 8"),
        ("x: fp32[n, n], y: int32[*]", floats(4, 5), ints(4), "x has shape [4, 5], expected [n, n] with n = 4"),
        ("x: fp32[3], y: int32[*]", floats(4), ints(4), "x has shape [4], expected [3]"),
        ("x: fp32[*], y: int32|int64[*]", floats(4), floats(4), "y has dtype fp32, expected int32 or int64"),
        ("x: fp32[*], y: x.dtype[*]", floats(4), ints(4), "y has dtype int32, expected fp32"),
        ("x: *[*], y: *[*]", floats(4), floats(4), "argument 2 is a pointer to int32, but y has dtype fp32"),
        ("x: *[*], y: uint8[*]", floats(4), Array(4, dtype="fp4x2"), "y has dtype fp4_e2m1x2, expected uint8"),
        ("x: *[*], y: *[*]", floats(4), ints(4, device=(CUDA, 1)), "y is on cuda:1, expected cuda:0 to match x"),
        ("x: *[*, *], y: *[*]", floats(4, 4, strides=(8, 1)), ints(4), "expected a stride of 4 in dimension 0"),
        ("x: *[*] align(16), y: *[*]", floats(4, byte_offset=8), ints(4), "to be aligned to 16 bytes"),
        ("x: *[*, *] align(16), y: *[*]", floats(4, 3), ints(4), "to be aligned to 16 bytes"),
        ("x: *[n..., 4] strided, y: *[n]", floats(2, 3, 4, strides=(16, 4, 1)), ints(6), "can be viewed as one"),
        ("x: *[n...] strided, y: *[*]", floats(2, 4, strides=(0, 2**62)), ints(6), "can be viewed as one"),
        ("x: *[n..., 4], y: *[n]", floats(2, 3, 4), ints(3), "y has shape [3], expected [n] with n = 6"),
        ("x: *[*], y: *[*] pinned", floats(4), ints(4, device=(CPU, 0)), "y is on the host, but is not pinned"),
        ("x: *[n] -> y: int32[n + 1]", floats(4), ints(4), "y has shape [4], expected [n + 1] with n + 1 = 5"),
    ],
)
def test_a_tensor_that_breaks_its_pattern_is_refused(driver, plain, signature, x, y, message):
    with refused(driver, message):
        plain("pair", signature, "x, y, 0, 0")(x, y)


def test_a_written_tensor_is_refused_where_the_kernel_cannot_write(driver, plain):
    with refused(driver, "plain: the kernel's argument 1 points to const, but the op writes y"):
        plain("pair", "x: *[*] -> y: fp32[1]", "y, x, 0, 0")(ints(1), floats(1))


def test_a_stride_is_free_only_if_the_kernel_is_told_it(driver, plain):
    sliced = floats(2, 3, 4, strides=(24, 8, 1))
    plain("pair", "x: fp32[n..., 4]", "x, None, x.stride(0), n")(sliced)
    assert (last_arguments(driver, PAIR).a, last_arguments(driver, PAIR).b) == (8, 6)
    plain("pair", "x: fp32[*, *]", "x, None, x.stride(-2), x.stride(1)")(floats(1, 4, strides=(999, 2)))
    assert (last_arguments(driver, PAIR).a, last_arguments(driver, PAIR).b) == (8, 2)
    with pytest.raises(ValueError, match="expected a stride of 4 in dimension 1"):
        plain("pair", "x: fp32[n..., 4] contiguous", "x, None, x.stride(0), n")(sliced)


def test_an_absent_tensor_is_a_null_pointer_with_sizes_of_zero(driver, plain):
    op = plain("pair", "x: fp32[*], y: int32[m] optional", "x, y, m, present(y) + y.stride(0)")
    y = ints(7, strides=(2,))
    for given, expected in (y, (y.address, 7, 3)), (None, (None, 0, 0)):
        op(floats(4), given)
        got = last_arguments(driver, PAIR)
        assert (got.second, got.a, got.b) == expected


def test_outputs_are_allocated_unless_they_are_given(driver, plain):
    op = plain("outputs", "x: fp32[rows..., n] -> y: fp32[rows..., n // 2], z: fp32[]", "y, z, rows, z.numel()")
    x, given = floats(2, 3, 8, device=(CUDA, 1)), floats(6, 4, device=(CUDA, 1))
    y, z = op(x)
    assert (y.shape, z.shape, y.device) == ((2, 3, 4), (), (CUDA, 1))
    assert (last_arguments(driver, PAIR).first, last_arguments(driver, PAIR).a) == (y.address, 6)
    assert op(x, y=given)[0] is given
    with pytest.raises(TypeError, match="plain: y is missing, and can only be allocated beside a PyTorch input"):
        op(ExchangeArray(2, 8, dtype="fp32"))


EXPRESSIONS = """
    a + b * 3 - -a; (a + b) * 3; a // b; a % b; -a // 2; a << 3; a >> 1; a < b; a <= b <= 3; a == b or b; a and b
    not a > b; a if a > b else b if b > 0 else 9; min(a, b) + max(a, 0); a != 0 and b // a; cdiv(a, b); next_pow2(a)
    a / b; f * a + 1e-3; 1 / sqrt(b * b); f if a > 0 else 2; max(f, a); f < a; not f
"""


@pytest.mark.parametrize("expression", re.split(r"\s*[;\n]\s*", EXPRESSIONS.strip()))
def test_an_expression_means_what_it_does_in_python(driver, plain, expression):
    functions = {"cdiv": lambda a, b: math.ceil(a / b), "next_pow2": lambda a: 1 << max(a - 1, 0).bit_length()}
    is_real = bool(re.search(r"\bf\b| / ", expression))
    op = plain("numbers", "x: *[], a: int, b: int, f: float", f"x, {0 if is_real else expression}, {expression}")
    for a, b in (7, 2), (-7, 2), (7, -2), (-8, -2), (0, 3), (2, 2):
        op(floats(), a, b, 0.25)
        expected = eval(expression, functions | {"sqrt": math.sqrt, "a": a, "b": b, "f": 0.25})
        got = last_arguments(driver, NUMBERS)
        assert (got.whole, got.real) == (0 if is_real else expected, expected), (a, b)


@pytest.mark.parametrize(
    ("options", "a", "message"),
    [
        ({"grid": "4 // a"}, 0, "plain: grid: '4 // a' divides by zero"),
        ({"grid": "a * a"}, 2**40, "plain: grid: 'a * a' goes out of range"),
        ({"require": "a * 1e308 > 0"}, 2, "plain: require: 'a * 1e308 > 0' goes out of range"),
        ({"require": "1e308 / (1 / a) > 0"}, 2, "goes out of range"),
        ({"require": "1 / a > 0"}, 0, "divides by zero"),
        ({"grid": "a"}, -1, "cannot launch grid [-1, 1, 1]"),
        ({"shared_bytes": "a"}, -1, "a size is negative"),
        ({"require": ["a > 0", "a % 8 == x.numel()"]}, 12, "needs a % 8 == x.numel(), but a is 12 and x.numel() is 1"),
        ({"block": "a", "grid": "gpu.resident_blocks", "shared_bytes": 10**6}, 32, "not even one block fits"),
        ({}, 2**63, "plain: a does not fit a 64-bit integer"),
    ],
)
def test_a_launch_that_cannot_be_is_refused(driver, plain, options, a, message):
    with refused(driver, message):
        plain("numbers", "x: *[], a: int", "x, a, 0", **options)(floats(), a)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"block": 0}, "a block or a cluster can't be empty"),
        ({"block": (32, 33)}, "a block of this kernel has at most 1024 threads"),
        ({"grid": (1, 65536)}, "a grid's y and z are at most 65535"),
        ({"shared_bytes": "gpu.max_shared_bytes + 1"}, "has room for at most 232448 bytes of dynamic shared memory"),
        ({"grid": 4, "cluster": 3}, "the grid must be a multiple of the cluster"),
    ],
)
def test_a_launch_past_a_limit_names_it(driver, plain, options, message):
    with refused(driver, message, kjit.DriverError):
        plain("numbers", "x: *[]", "x, 0, 0", **options)(floats())


def test_every_part_of_a_launch_is_an_expression(driver, plain):
    shape = {"grid": ("2 * n", "gpu.sm"), "block": "n, 2, x.itemsize", "cluster": 2, "shared_bytes": "n * sizeof(fp64)"}
    op = plain("0 if x.alignment >= 16 else 7", "x: *[n]", "x, 0, 0", **shape)
    op(floats(3))
    (launch,) = driver.launches
    assert (launch.grid[:], launch.block[:], launch.cluster[:]) == ([6, 90, 1], [3, 2, 4], [2, 1, 1])
    assert launch.shared_bytes == 24
    with pytest.raises(ValueError, match="plain: there is no entry point 7; the template has 4"):
        op(floats(3, byte_offset=4))


def test_a_cooperative_grid_can_fill_the_gpu(driver, plain):
    op = plain("numbers", "x: *[]", "x, 0, 0", grid="gpu.resident_blocks", block=256, cooperative=True)
    op(floats())
    (launch,) = driver.launches
    assert (launch.cooperative, launch.grid[0]) == (1, op.template().resident_blocks(block=256))


def test_scalars_take_the_kernels_types_or_are_refused_by_name(driver, plain):
    layout = struct(x=c.c_void_p, a=c.c_int8, b=c.c_uint16, flag=c.c_bool, f=c.c_float, h=c.c_uint16, bf=c.c_uint16)
    op = plain("narrow", "x: *[], a: int, b: int, flag: bool, f: float", "x, a, b, flag, f, f, f")
    good = {"x": floats(), "a": -128, "b": 65535, "flag": True}
    # A tie, a subnormal fp16, the largest fp16 and a rounding that carries, with their bits as bf16.
    for f, bf16 in (1 + 2**-8, 0x3F80), (-3 * 2**-24, 0xB440), (65504, 0x4780), (0.99999, 0x3F80), (0, 0):
        op(**good, f=f)
        got = last_arguments(driver, layout)
        assert (got.a, got.b, got.flag, got.f) == (-128, 65535, True, c.c_float(f).value)
        assert (packing.pack("H", got.h), got.bf) == (packing.pack("e", f), bf16)
    for change, message in [
        ({"a": 128}, "argument 2 is an int8, which can't hold a = 128"),
        ({"b": -1}, "argument 3 is a uint16, which can't hold b = -1"),
        ({"f": 65520}, "argument 6 is a fp16, which can't hold f = 65520"),
        ({"a": 1.0}, "a has type float, expected a 64-bit integer"),
        ({"flag": 2}, "flag has type int, expected a bool"),
    ]:
        with pytest.raises((ValueError, TypeError), match=message):
            op(**good | {"f": 1} | change)
    assert len(driver.launches) == 5


@pytest.mark.parametrize(
    ("args", "message"),
    [
        ("x, 1", "args gives 2 arguments, but the kernel takes 3: a pointer, an int64 and a double"),
        ("1, x, 1", "the kernel's argument 1 is a pointer, but args gives the integer '1'"),
        ("x, x, 1", "the kernel's argument 2 is an int64, but args gives the tensor x"),
        ("x, 1 / 2, 1", "the kernel's argument 2 is an int64, but args gives the float '1 / 2'"),
        ("x, None, 1", "the kernel's argument 2 is an int64, but args gives None"),
    ],
)
def test_args_that_do_not_fit_the_kernel_are_refused(driver, plain, args, message):
    with refused(driver, message):
        plain("numbers", "x: *[]", args)(floats())
