"""PyTorch without a GPU: tracing with fake tensors, and the tensors that must be refused."""

import pytest

torch = pytest.importorskip("torch")

from stand_in import store_arguments
from torch._subclasses.fake_tensor import FakeTensorMode

import kjit

TRACE = """
    import {first}, {second}
    from torch._dynamo.testing import AotEagerAndRecordGraphs

    def step(k, cache, indices):
        row_bytes = k.shape[-1] * k.element_size()
        if kjit.can_use_store_cache(row_bytes, arch=90) and not kjit.can_use_store_cache(6, arch=90):
            kjit.store_cache(k, k, cache[0], cache[1], indices, size_limit=cache[0].shape[0])
        return cache[0] + 1

    def traced(dynamic):
        torch._dynamo.reset()
        backend = AotEagerAndRecordGraphs()
        compiled = torch.compile(step, fullgraph=True, backend=backend, dynamic=dynamic)
        for _ in range(2):
            caches = [torch.empty(9, 64, device="meta") for _ in "kv"]
            compiled(torch.empty(3, 64, device="meta"), caches, torch.empty(3, dtype=torch.int64, device="meta"))
        (graph,) = backend.fw_graphs
        return graph.code

    for dynamic in False, True:  # cold, then warm
        code = traced(dynamic)
        assert "auto_functionalized" in code and "torch.ops.kjit.store_cache" in code, code
    assert kjit.stats()["compiles"] == 1
"""


@pytest.mark.parametrize(("first", "second"), [("kjit", "torch"), ("torch", "kjit")])
def test_ops_and_queries_trace_as_one_graph(run_python, first, second):
    run_python(TRACE.format(first=first, second=second))


def test_the_custom_op_declares_what_it_writes():
    kjit.register_torch_ops()
    arguments = torch.ops.kjit.store_cache.default._schema.arguments
    assert [argument.name for argument in arguments if argument.is_write] == ["k_cache", "v_cache"]


def test_a_compiled_call_reaches_the_ops_own_checks():
    compiled = torch.compile(kjit.store_cache, fullgraph=True, backend="aot_eager")
    with pytest.raises(ValueError, match="store_cache: k is on the host"):
        compiled(*(torch.zeros(3, 64) for _ in range(4)), torch.arange(3))


def fake_view():
    with FakeTensorMode():
        return torch.empty(4, 64, device="cuda").as_strided((3, 64), (64, 1), 64)


class WithoutExchangeApi(torch.Tensor):
    __dlpack_c_exchange_api__ = None


@pytest.mark.parametrize(
    ("make", "error", "message"),
    [
        (lambda: torch.zeros(3, 64), ValueError, "is on the host"),
        (lambda: torch.nn.Parameter(torch.zeros(3, 64)), ValueError, "is on the host"),
        (lambda: torch.zeros(3, 64, requires_grad=True).as_subclass(WithoutExchangeApi), ValueError, "is on the host"),
        (lambda: torch.zeros(3, 64, device="meta"), ValueError, "is not a dense tensor in CUDA memory: .*meta$"),
        (lambda: torch.zeros(3, 64).to_sparse(), ValueError, "is not a dense tensor in CUDA memory"),
        (lambda: torch._efficientzerotensor(3, 64), ValueError, "has a null data pointer"),
        (fake_view, TypeError, "has type FakeTensor"),
    ],
    ids=["cpu", "parameter", "slow path", "meta", "sparse", "no storage", "fake"],
)
def test_a_tensor_with_no_cuda_memory_is_refused_by_name(driver, make, error, message):
    with pytest.raises(error, match=f"^store_cache: v {message}"):
        kjit.store_cache(**store_arguments() | {"v": make()})
    assert not driver.launches


def test_torch_dtypes_are_parameter_values():
    template = kjit.load_jit("typed", source="//", entries=["f<{t}>"], params=[kjit.dtype("t")])
    assert "t=fp8_e4m3" in repr(template(t=torch.float8_e4m3fn))
