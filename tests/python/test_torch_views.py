"""Under torch.compile, an op writes through a view in the right place, and copies no pool."""

import pytest

torch = pytest.importorskip("torch")

from torch._dynamo.backends.common import aot_autograd
from torch._dynamo.testing import AotEagerAndRecordGraphs, EagerAndRecordGraphs
from torch._inductor.fx_passes.reinplace import reinplace_inplaceable_ops_core
from torch._inductor.virtualized import V

import kjit

FP8 = torch.float8_e4m3fn


def meta(*shape, dtype=torch.uint8):
    return torch.empty(shape, dtype=dtype, device="meta")


def copies_of(step, *arguments, dynamic=False):
    """How many tensors Inductor's own pass decides to clone for the op."""
    cloned = []

    def count(module, inputs):
        with V.set_fake_mode(torch._guards.detect_fake_mode(inputs)):
            reinplace_inplaceable_ops_core(module.graph)
        (call,) = (node for node in module.graph.nodes if "auto_functionalized" in str(node.target))
        cloned.extend(call.meta["only_clone_these_tensors"])
        return lambda *_: []

    torch._dynamo.reset()
    backend = aot_autograd(fw_compiler=count, keep_inference_input_mutations=True)
    torch.compile(step, fullgraph=True, backend=backend, dynamic=dynamic)(*arguments)
    return len(cloned)


def traced_call(step, *arguments):
    """The dtypes of the tensors that the op is called with, and its other arguments."""
    torch._dynamo.reset()
    backend = EagerAndRecordGraphs()
    torch.compile(step, fullgraph=True, backend=backend)(*arguments)
    (call,) = (node for node in backend.graphs[0].graph.nodes if "kjit" in str(node.target))
    return [node.meta["example_value"].dtype if hasattr(node, "meta") else node for node in call.args]


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize(
    ("view", "dtype"),
    [
        (lambda pool: pool[1], FP8),
        (lambda pool: pool[1].view(FP8), torch.uint8),
        (lambda pool: pool.view(FP8)[1], torch.uint8),
        (lambda pool: pool.view(FP8).view(-1, pool.shape[-1]), torch.uint8),
    ],
    ids=["fp8 pool", "layer of bytes", "layer of fp8", "reshaped"],
)
def test_a_store_writes_the_pool_in_place(view, dtype, dynamic):
    def step(k, k_pool, v_pool, slots):
        kjit.store_cache(k, k, view(k_pool), view(v_pool), slots)

    pools = [meta(2, 9, 64, dtype=dtype) for _ in "kv"]
    assert copies_of(step, meta(3, 64, dtype=FP8), *pools, meta(3, dtype=torch.int64), dynamic=dynamic) == 0


def test_a_converting_store_still_knows_which_fp8_the_pool_holds():
    def step(q, k, table, k_pool, v_pool, slots):
        caches = k_pool.view(torch.float8_e5m2), v_pool.view(torch.float8_e5m2)
        kjit.fused_qknorm_rope_store(q, k, k, None, None, table, slots, *caches, slots, is_neox=True, norm="none")

    heads = [meta(3, 1, 64, dtype=torch.bfloat16) for _ in "qk"]
    arguments = *heads, meta(8, 64, dtype=torch.float32), meta(9, 64), meta(9, 64), meta(3, dtype=torch.int64)
    assert copies_of(step, *arguments) == 0
    call = traced_call(step, *arguments)
    assert (call[7], call[8], call[13]) == (torch.uint8, torch.uint8, torch.float8_e5m2)


@pytest.mark.parametrize(
    ("rows", "view"),
    [(torch.float8_e5m2, lambda pool: pool.view(FP8)), (FP8, lambda pool: pool.view(FP8)[meta(3, dtype=torch.int64)])],
    ids=["rows of another dtype", "a copy of the pool"],
)
def test_any_other_call_is_left_as_written(rows, view):
    def step(k, k_pool, v_pool, slots):
        kjit.store_cache(k, k, view(k_pool), view(v_pool), slots)

    call = traced_call(step, meta(3, 64, dtype=rows), meta(9, 64), meta(9, 64), meta(3, dtype=torch.int64))
    assert call[:4] == [rows, rows, FP8, FP8]


def test_a_written_views_offset_is_a_constant_while_the_batch_stays_dynamic():
    def step(k, pool, slots):
        kjit.store_cache(k, k, pool[0], pool[1], slots)

    backend = AotEagerAndRecordGraphs()
    compiled = torch.compile(step, fullgraph=True, backend=backend, dynamic=True)
    for tokens, slots in (3, 9), (4, 9), (4, 11):
        compiled(meta(tokens, 64), meta(2, slots, 64), meta(tokens, dtype=torch.int64))
    calls = [node for graph in backend.fw_graphs for node in graph.graph.nodes if "_all_bases" in node.kwargs]
    assert [call.kwargs["_v_cache_storage_offset"] for call in calls] == [9 * 64, 11 * 64]


@pytest.mark.parametrize(("layer", "dtype", "warns"), [(0, torch.uint8, False), (1, FP8, True)])
def test_a_view_of_an_argument_with_an_offset_is_warned_of_and_left_as_written(layer, dtype, warns, caplog):
    def step(k, k_pool, v_pool, slots):
        kjit.store_cache(k, k, k_pool.view(FP8).view(-1, 64), v_pool.view(FP8).view(-1, 64), slots)

    pools = [meta(2, 9, 2, 32)[layer] for _ in "kv"]
    assert traced_call(step, meta(3, 64, dtype=FP8), *pools, meta(3, dtype=torch.int64))[:4] == [dtype] * 4
    assert ("store_cache: k_cache is a view of a compiled function's argument" in caplog.text) == warns
