"""PyTorch without a GPU: tracing with fake tensors, and the tensors that must be refused."""

import pytest

torch = pytest.importorskip("torch")

from calls import calls
from stand_in import store_arguments
from torch._dynamo.testing import AotEagerAndRecordGraphs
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


@pytest.mark.parametrize(
    ("op", "written"),
    [
        ("store_cache", "k_cache v_cache"),
        ("store_kv_index", "k_cache v_cache idx_k_cache idx_v_cache"),
        ("qknorm_rope", "q k"),
        ("qknorm_rope_store", "q k k_cache v_cache"),
        ("topk_v1", "out_page_indices out_raw_indices"),
        ("topk_v2", "out_page_indices out_raw_indices"),
        ("topk_select", "out_indices out_raw_indices"),
        ("plan_topk_v2", "plan"),
    ],
)
def test_a_custom_op_declares_what_it_writes(op, written):
    kjit.register_torch_ops()
    arguments = getattr(torch.ops.kjit, op).default._schema.arguments
    assert [argument.name for argument in arguments if argument.is_write] == written.split()


def test_every_op_traces():
    dtypes = vars(torch) | {"bf16": torch.bfloat16, "fp32": torch.float32, "fp8_e4m3": torch.float8_e4m3fn}
    made = calls(lambda *shape, dtype: torch.empty(shape, dtype=dtypes[dtype], device="meta"))
    made["fused_qknorm_rope_store"]["kv_dtype"] = torch.float8_e4m3fn
    del made["plan_topk_v2"]["out"]

    def step(made):
        if not kjit.can_use_fused_inplace_qknorm_rope(64, 65, True, torch.bfloat16, arch=90):
            return [getattr(kjit, op)(**args) for op, args in made.items()][-1]
        return None

    backend = AotEagerAndRecordGraphs()
    plan = torch.compile(step, fullgraph=True, backend=backend)(made)
    assert (plan.shape, plan.dtype) == ((4, 2), torch.int32)
    assert backend.graphs[0].code.count("torch.ops.kjit.") == len(made)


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
