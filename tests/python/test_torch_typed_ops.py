"""Typed ops under torch.compile, traced with tensors that have no memory."""

import pytest

torch = pytest.importorskip("torch")

from torch._dynamo.testing import AotEagerAndRecordGraphs

import kjit


@pytest.fixture(scope="module")
def make():
    params = [
        kjit.dtype("dtype", default="bf16"),
        kjit.integer("width", default=8),
        kjit.boolean("padded", default=False),
        kjit.choice("mode", ["kHalf", "kWhole"], default="kWhole"),
    ]
    template = kjit.load_jit("traced", source="//", entries=["f"], params=params)
    return lambda signature, **rest: kjit.op(template, signature, **{"args": "", "grid": 1, "block": 1} | rest)


@pytest.fixture(autouse=True)
def _fresh_dynamo():
    torch._dynamo.reset()


def empty(*shape, dtype=torch.bfloat16):
    return torch.empty(shape, dtype=dtype, device="meta")


def test_an_op_is_one_node_that_declares_what_it_writes(make):
    scale_ = make("x: {dtype}[rows, {width}] mut, bias: fp32[*] optional, factor: float = 2, {mode}")

    class Layer(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.scale_ = scale_

        def forward(self, x):
            self.scale_(x, factor=0.5, mode="kHalf")
            return x + 1

    backend = AotEagerAndRecordGraphs()
    torch.compile(Layer(), fullgraph=True, backend=backend)(empty(3, 8))
    (call,) = [node for node in backend.graphs[0].graph.nodes if "traced" in str(node.target)]
    assert call.args[1:] == (None, 0.5, "kHalf")
    assert [argument.name for argument in call.target.default._schema.arguments if argument.is_write] == ["arg_x"]
    assert "auto_functionalized" in backend.fw_graphs[0].code


def test_outputs_follow_a_dynamic_size_without_recompiling(make):
    op = make(
        "x: {dtype}[rows..., n], extra: int = 1, {mode} -> y: {dtype}[rows..., n // 2 if {mode} == 'kHalf' else n],"
        " scales: fp8_e4m3[cdiv(rows, 4) + extra, {width}]",
        args="y, scales",
        values="width = max(x.itemsize, 3)",
    )
    backend = AotEagerAndRecordGraphs()
    compiled = torch.compile(lambda x: (*op(x, mode="kHalf"), *op(x, 0)), fullgraph=True, backend=backend, dynamic=True)
    for tokens, groups in (5, 3), (9, 5):
        half, scales, whole, fewer = compiled(empty(2, tokens, 16, dtype=torch.float16))
        assert (half.shape, half.dtype, whole.shape) == ((2, tokens, 8), torch.float16, (2, tokens, 16))
        assert (scales.shape, scales.dtype, fewer.shape) == ((groups + 1, 3), torch.float8_e4m3fn, (groups, 3))
    assert len(backend.graphs) == 1


def test_a_truth_counts_as_a_number_in_a_dynamic_size(make):
    op = make("x: bf16[n], {padded}, wide: bool -> y: bf16[n + {padded}, n + wide, n > 3, not wide]", args="y")
    compiled = torch.compile(lambda x: op(x, True, True), fullgraph=True, backend="eager", dynamic=True)
    assert [compiled(empty(n)).shape for n in (3, 5)] == [(4, 4, 0, 0), (6, 6, 1, 0)]


def test_a_function_that_is_given_another_op_calls_that_one(make):
    first, second = (make("x: bf16[n] mut", require=f"n == {size}") for size in (1, 2))
    backend = AotEagerAndRecordGraphs()
    compiled = torch.compile(lambda op, x: op(x), fullgraph=True, backend=backend)
    for op in first, second, first:
        compiled(op, empty(1))
    targets = [node.target for graph in backend.graphs for node in graph.graph.nodes if node.op == "call_function"]
    assert len(targets) == len(set(targets)) == 2


@pytest.mark.parametrize(
    ("signature", "shape", "message"),
    [
        ("x: fp32[n] -> y: fp32[n]", [3], "traced: x is on the host"),
        ("x: fp32[n, m] pinned -> y: fp32[n]", [3], r"traced: x has shape \[3\], expected \[n, m\]"),
    ],
)
def test_a_compiled_call_reaches_the_ops_own_checks(make, signature, shape, message):
    compiled = torch.compile(make(signature, args="y"), fullgraph=True, backend="aot_eager")
    with pytest.raises(ValueError, match=message):
        compiled(torch.zeros(shape))


@pytest.mark.skipif(torch.__version__ < "2.10", reason="an older Dynamo drops the message")
def test_a_missing_argument_is_named(make):
    op = make("x: bf16[n], count: int -> y: bf16[count]", args="y")
    with pytest.raises(Exception, match="traced: count is missing"):
        torch.compile(lambda x: op(x), fullgraph=True, backend="aot_eager")(empty(3))  # noqa: PLW0108


def test_an_op_that_writes_nothing_is_not_dropped_in_silence(make):
    op = make("x: bf16[n]")
    with pytest.raises(Exception, match="no tensor is mut or an output"):
        torch.compile(lambda x: op(x), fullgraph=True, backend="aot_eager")(empty(3))  # noqa: PLW0108
