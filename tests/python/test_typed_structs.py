"""A typed op fills a params struct by field name, at the offsets and with the types that the compiler reports."""

import ctypes as c
import re

import pytest
from stand_in import ExchangeArray, struct

import kjit

SOURCE = """
struct Shape { int rows; long stride; };
template <class T> struct Params {
  char tag;
  const T* __restrict__ input;
  Shape shape;
  short dims[3];
  T factor;
  union { int count; float weight; };
};
template <class T> __global__ void run(int, const __grid_constant__ Params<T>) {}
"""
Params = struct(
    tag=c.c_int8,
    input=c.c_void_p,
    shape=struct(rows=c.c_int32, stride=c.c_int64),
    dims=c.c_int16 * 3,
    factor=c.c_uint16,
    count=c.c_int32,
)
Passed = struct(first=c.c_int32, params=Params)
HALF = 0x3F00  # 0.5 as bf16
SIGNATURE = "x: {dtype}[rows, *], factor: float"
# In another order than the struct's.
FIELDS = {
    "factor": "factor",
    "count": "-5",
    "dims": "[1, rows, 3]",
    "shape": "{stride = x.stride(0), rows}",
    "input": "x",
    "tag": "7",
}


@pytest.fixture(scope="module")
def template():
    return kjit.load_jit("filled", source=SOURCE, entries=["run<{dtype}>"], params=[kjit.dtype("dtype")])


def make(template, rest="", **changes):
    fields = "".join(f"{name} = {value}, " for name, value in (FIELDS | changes).items() if value)
    return kjit.op(template, SIGNATURE, args=f"9, {{{fields}{rest}}}", grid=1, block=1)


def test_fields_go_by_name_and_not_by_order(driver, template):
    x = ExchangeArray(4, 8, strides=(24, 1))
    make(template)(x, 0.5)
    passed = driver.only_arguments(Passed)
    expected = Params(7, x.address, (4, 24), (1, 4, 3), HALF, -5)
    assert (passed.first, bytes(passed.params)) == (9, bytes(expected))  # The padding too.


def test_a_struct_is_filled_in_cpp17_too(driver):
    source = "struct P { char a; double b; }; __global__ void run(P) {}"
    template = kjit.load_jit("old", source=source, entries=["run"], options=["-std=c++17"])
    kjit.op(template, "x: *[]", args="{b = 2, a = 1}", grid=1, block=1)(ExchangeArray())
    passed = driver.only_arguments(struct(a=c.c_int8, b=c.c_double))
    assert (passed.a, passed.b) == (1, 2)


def test_three_dots_zero_the_rest(driver, template):
    make(template, "...", input="", shape="{rows, ...}", dims="[2, ...]")(ExchangeArray(4, 8), 0.5)
    assert bytes(driver.only_arguments(Passed).params) == bytes(Params(7, None, (4, 0), (2, 0, 0), HALF, -5))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"factor": "x", "input": "factor"}, "the field factor of the kernel's argument 2 is a bf16, but args gives"),
        ({"count": "factor"}, "the field count of the kernel's argument 2 is an int32, but args gives the float"),
        ({"tag": "200"}, "the field tag of the kernel's argument 2 is an int8, which can't hold 200"),
        ({"factr": "1"}, "the field factr of the kernel's argument 2 is not in the kernel's struct"),
        ({"tag": ""}, "the kernel's argument 2 has 6 fields, but args gives 5"),
        ({"shape": "{rows}"}, "the field shape of the kernel's argument 2 has 2 fields, but args gives 1"),
        ({"dims": "[1, 2, 3, 4]"}, "the field dims of the kernel's argument 2 has 3 elements, but args gives 4"),
        ({"dims": "1"}, "the field dims of the kernel's argument 2 is an array"),
        ({"input": "[1]"}, "is a pointer to bf16, not an array"),
        ({"weight": "1"}, "the field count of the kernel's argument 2 shares its bytes with weight"),
    ],
)
def test_a_wrong_field_is_refused_by_name(driver, template, changes, message):
    with pytest.raises(kjit.InvalidArgumentError, match=re.escape(message)):
        make(template, **changes)(ExchangeArray(4, 8), 0.5)
    assert not driver.launches


def test_an_output_is_refused_in_a_field_that_points_to_const(driver, template):
    op = kjit.op(template, "x: {dtype}[*] -> y: {dtype}[1]", args="0, {input = y, ...}", grid=1, block=1)
    with pytest.raises(ValueError, match="the field input of the kernel's argument 2 points to const"):
        op(ExchangeArray(1), ExchangeArray(1))
    assert not driver.launches


def test_a_reload_follows_the_fields_to_their_new_places(driver, tmp_path):
    file = tmp_path / "swap.cuh"
    template = kjit.load_jit("swap", file=file, entries=["run"])
    op = kjit.op(template, "x: *[]", args="{a = 1, b = 2}", grid=1, block=1)
    for fields in "a, b", "b, a":
        file.write_text(f"struct P {{ int {fields}; }}; __global__ void run(P) {{}}")
        template.reload()
        op(ExchangeArray())
    assert [list((c.c_int32 * 2).from_address(launch.arguments)) for launch in driver.launches] == [[1, 2], [2, 1]]


def test_a_tensor_map_is_encoded_from_the_calls_tensor(driver):
    source = "struct Map { char bytes[128]; }; __global__ void run(const __grid_constant__ Map) {}"
    template = kjit.load_jit("mapped", source=source, entries=["run"])
    op = kjit.op(template, "x: bf16[*, n]", args="tensor_map(x, [8, n // 2], swizzle=128)", grid=1, block=1)
    x = ExchangeArray(32, 128, strides=(256, 1))
    op(x)
    assert bytes(driver.only_arguments(c.c_char * 128)) == kjit.tensor_map(x, box=(8, 64), swizzle=128)
    with pytest.raises(ValueError, match=r"^mapped: x: "):
        op(ExchangeArray(32, 1024))


def test_a_tensor_map_frees_no_stride_of_a_pointer_beside_it():
    template = kjit.load_jit("mapped", source="//", entries=["run"])
    op = kjit.op(template, "x: bf16[*, *]", args="tensor_map(x, [8, 8]), x", grid=1, block=1)
    with pytest.raises(ValueError, match="expected a stride of 128 in dimension 0"):
        op(ExchangeArray(32, 128, strides=(256, 1)))


def test_a_reload_leaves_the_ops_of_a_namesake_alone(driver):
    sources = [f"struct P {{ {kind} a; }}; __global__ void run(P) {{}}" for kind in ("int", "long")]
    edited, namesake = (kjit.load_jit("same", source=source, entries=["run"]) for source in sources)
    op = kjit.op(namesake, "x: *[]", args="{a = 1}", grid=1, block=1)
    op(ExchangeArray())
    edited.reload()
    assert op.template().ready()


def test_a_recorded_op_needs_no_compiler_after_a_prewarm(driver, run_python, tmp_path):
    call = f"""
        import kjit, stand_in
        params = [kjit.dtype("dtype"), kjit.floating("eps"), kjit.choice("pair", ["Pair<int, 2>", "unsigned int"])]
        source = {SOURCE!r} + "template <class, int> struct Pair {{}}; constexpr float kEps = EPS; using Chosen = PAIR;"
        template = kjit.load_jit("filled", source=source, entries=["run<{{dtype}}>"], params=params,
                                 defines=["EPS={{eps}}"], options=["-DPAIR={{pair}}"], dtypes="prelude")
        op = kjit.op(template, "x: {{dtype}}[*], {{eps}}, {{pair}}", args="1, {{input = x, dims = [1, ...], ...}}",
                     grid=1, block=1)
        op(stand_in.ExchangeArray(4), -1e-6, "Pair<int, 2>")
    """
    manifest, fresh = str(tmp_path / "manifest"), str(tmp_path / "fresh")
    run_python(call, KJIT_RECORD=manifest)
    run_python(f"import kjit; kjit.prewarm(kjit.plan_manifest({manifest!r}).specs, arch=[90])", KJIT_CACHE_DIR=fresh)
    run_python(call, KJIT_CACHE_DIR=fresh, KJIT_NO_COMPILE="1")
