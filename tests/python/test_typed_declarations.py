"""kjit.op's declaration: where the template's parameters come from, and the mistakes that need no compiler."""

import re

import pytest
from stand_in import ExchangeArray

import kjit


def floats(*shape):
    return ExchangeArray(*shape, dtype="fp32")


@pytest.fixture(scope="module")
def scale():
    return kjit.load_jit("scale", source="//", entries=["f"], params=[kjit.integer("width"), kjit.dtype("dtype")])


def test_parameters_come_from_arguments_values_and_defaults():
    params = [
        kjit.boolean("causal", default=False),
        kjit.choice("mode", ["Mode::kSum", "Mode::kMax"]),
        kjit.dtype("acc", default="fp32"),
        kjit.integer("half"),
        kjit.boolean("biased"),
        kjit.floating("scale"),
    ]
    template = kjit.load_jit("keys", source="//", entries=["f"], params=params)
    signature = "x: *[2 * {half}], bias: *[{half}] optional, {mode}, {causal}, {acc}"
    values = {"half": "x.size(0) // 2", "biased": "present(bias)", "scale": "1 / {half}"}
    op = kjit.op(template, signature, values=values, args="", grid=1, block=1)

    assert "keys mode=Mode::kMax half=4 biased=false scale=0.25>" in repr(op.spec(floats(8), mode="Mode::kMax"))
    full = repr(op.spec(floats(4), floats(2), "Mode::kSum", True, "float16"))
    assert "keys causal=true mode=Mode::kSum acc=fp16 half=2 biased=true scale=0.5>" in full
    for call, message in [
        (lambda: op.spec(floats(7), mode="Mode::kSum"), "x has shape [7], expected [2 * {half}] with 2 * {half} = 6"),
        (lambda: op.spec(floats(8), floats(3), "Mode::kSum"), "bias has shape [3], expected [{half}] with {half} = 4"),
        (lambda: op.spec(floats(8)), "keys: mode is missing; it is Mode::kSum or Mode::kMax"),
        (lambda: op.spec(floats(8), mode="kSum"), "keys: mode=kSum is not Mode::kSum or Mode::kMax"),
    ]:
        with pytest.raises(ValueError, match=re.escape(message)):
            call()


@pytest.mark.parametrize("change", [{"args": "x, {tile}"}, {"block": "{tile}"}, {"require": "{tile} == 1"}], ids=str)
def test_a_choice_does_not_pass_for_its_place_in_the_list(change):
    params = [kjit.choice("tile", {"small": "64", "large": "128"})]
    template = kjit.load_jit("tiled", source="//", entries=["f"], params=params)
    with pytest.raises(ValueError, match=r"is a choice and has no number; compare it, as in \{tile} == 'small'"):
        kjit.op(template, "x: *[], {tile}", **{"args": "x", "grid": 1, "block": 1} | change)


X = "x: {dtype}[rows, {width}]"


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"signature": "x: {dtype}[rows, 8]"}, "nothing gives {width}"),
        ({"signature": "x: {dtype}[rows, width]"}, "width is a parameter of the template; write {width}"),
        ({"signature": "x: {dtyp}[rows, {width}]"}, "unknown parameter 'dtyp'; it takes width and dtype"),
        ({"signature": "x: {width}[rows, {dtype}]"}, "'{width}' is not a dtype"),
        ({"signature": "x: bf16[rows, {dtype}]"}, "'{dtype}' is not an integer"),
        ({"signature": "x: {dtype}[rows, {width}"}, "signature: expected a comma or ']' at the end"),
        ({"signature": f"{X} mutable"}, "expected mut, optional, pinned, contiguous, strided or align(n) at 'mutable'"),
        ({"signature": f"{X} align(24)"}, "expected a power of two"),
        ({"signature": f"{X} optional"}, "an op needs a tensor that is not optional"),
        ({"signature": f"{X}, x: int"}, "the name x is taken"),
        ({"signature": f"{X}, n: double"}, "expected int, float, bool or a tensor"),
        ({"signature": f"{X}, n: int = 0.5"}, "the default of n, '0.5', is not a constant of its type"),
        ({"signature": f"{X}, y: fp32[1, 2, 3, 4, 5]"}, "y has more than 4 dimensions"),
        ({"signature": f"{X} -> y: fp32[rows]"}, "args: the output y is not passed to the kernel"),
        ({"signature": f"{X} -> y: fp32[n]"}, "unknown name 'n'"),
        ({"signature": f"{X} -> y: fp32[*]"}, "the output y needs one dtype and every size"),
        ({"signature": f"{X} -> y: fp32[rows...]"}, "y needs an input with the same leading dimensions"),
        ({"signature": f"{X} -> y: fp32[gpu.sm]"}, "only args, grid, block, cluster and shared_bytes can read"),
        ({"signature": X + "".join(f", n{n}: int" for n in range(64))}, "more than 64 arguments"),
        ({"values": "width = {dtype}, dtype = bf16"}, "'{dtype}' reads {dtype} before that has a value"),
        ({"values": "width = 8, width = 8"}, "width is given twice"),
        ({"grid": "row"}, "scale: grid: unknown name 'row'"),
        ({"grid": "width"}, "the template's parameter is written {width}"),
        ({"grid": "rows / 4"}, "'rows / 4' is a float, expected an integer"),
        ({"grid": (1, 2, 3, 4)}, "grid: has 4 values, expected at most 3"),
        ({"grid": ()}, "give a grid and a block"),
        ({"grid": "(" * 100_000}, "the expression is too long"),
        ({"grid": "+".join("1" * 1000)}, "the expression is too long"),
        ({"grid": "9" * 20}, "expected a decimal number that fits 64 bits"),
        ({"block": "gpu.resident_blocks"}, "only args and grid can read gpu.resident_blocks"),
        ({"args": "x.stride(2)"}, "expected a dimension of x[rows, {width}] at '2)'"),
        ({"args": "x.shape"}, "expected .size(n), .stride(n)"),
        ({"args": "1 + x"}, "x is a tensor, expected a number"),
        ({"args": "{a = 1, a = 2}"}, "the field a is given twice"),
        ({"args": "{..., a = 2}"}, "... must come last"),
        ({"args": "[" * 100_000}, "too many or too deep fields"),
        ({"args": "tensor_map(x, [64])"}, "a tensor map needs one size for each dimension"),
        ({"name": "a b"}, "op name 'a b' is not an identifier"),
    ],
)
def test_a_wrong_declaration_is_refused_at_once(scale, change, message):
    with pytest.raises(kjit.InvalidArgumentError, match=re.escape(message)):
        kjit.op(scale, **{"signature": X, "args": "x", "grid": "rows", "block": 1} | change)
