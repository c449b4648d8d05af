"""Real tensors on a real GPU. The kernels themselves are tested in tests/kernels."""

import ctypes
import os
from concurrent.futures import ThreadPoolExecutor

import pytest

torch = pytest.importorskip("torch")
if os.environ.get("KJIT_TEST_FAKE_CUDA") or not torch.cuda.is_available():
    pytest.skip("needs a GPU and its real driver", allow_module_level=True)

import kjit

BUSY_CYCLES = 100_000_000  # tens of milliseconds


class Store:
    """A call's tensors, where k and v are views into one projection."""

    def __init__(self, width=128, dtype=torch.bfloat16):
        self.fused = torch.randn(7, 3 * width, device="cuda").to(dtype)
        self.k, self.v = self.fused[:, width : 2 * width], self.fused[:, 2 * width :]
        self.k_cache, self.v_cache = (torch.zeros(50, width, device="cuda").to(dtype) for _ in "kv")
        self.indices = torch.randperm(50, device="cuda")[:7]
        self.args = (self.k, self.v, self.k_cache, self.v_cache, self.indices)
        torch.cuda.synchronize()

    def check(self):
        torch.cuda.synchronize()
        for rows, cache in (self.k, self.k_cache), (self.v, self.v_cache):
            expected = torch.zeros(cache.shape)
            expected[self.indices.cpu()] = rows.float().cpu()
            assert torch.equal(cache.float().cpu(), expected)


class WithoutExchangeApi(torch.Tensor):
    """As tensors are before PyTorch 2.10."""

    __dlpack_c_exchange_api__ = None


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32, torch.float8_e4m3fn, torch.float8_e4m3fnuz])
def test_rows_are_stored(dtype):
    store = Store(dtype=dtype)
    kjit.store_cache(*store.args)
    store.check()


@pytest.mark.parametrize("kind", [torch.Tensor, WithoutExchangeApi])
def test_a_call_waits_for_earlier_work_on_a_side_stream(kind):
    store = Store()
    kjit.preload([kjit.builtin("store_cache")(row_bytes=256)])  # Loading would wait for the stream by itself.
    store.fused.neg_()
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(BUSY_CYCLES)
        store.fused.neg_()
        kjit.store_cache(*(tensor.as_subclass(kind) for tensor in store.args))
    store.check()


def test_a_cold_call_can_be_captured_in_a_graph():
    store, graph, compiles = Store(width=136), torch.cuda.CUDAGraph(), kjit.stats()["compiles"]
    with torch.cuda.graph(graph):
        kjit.store_cache(*store.args)
    assert kjit.stats()["compiles"] == compiles + 1
    assert not store.k_cache.any()
    store.fused.neg_()
    graph.replay()
    store.check()


def test_a_fresh_thread_can_make_the_first_call():
    store = Store(width=144)
    with ThreadPoolExecutor(1) as thread:
        thread.submit(kjit.store_cache, *store.args).result()
    store.check()


@pytest.mark.parametrize(("backend", "width"), [("aot_eager", 152), ("inductor", 160)])
def test_torch_compile_makes_one_graph_that_sees_the_writes(backend, width, monkeypatch):
    monkeypatch.setattr("torch._inductor.config.compile_threads", 1)

    def step(k, v, k_cache, v_cache, indices):
        if kjit.can_use_store_cache(k.shape[-1] * k.element_size()):
            kjit.store_cache(k, v, k_cache, v_cache, indices)
        return k_cache[indices]

    torch.compiler.reset()
    compiled = torch.compile(step, fullgraph=True, backend=backend)
    for store in Store(width), Store(width):  # cold, then warm
        assert torch.equal(compiled(*store.args), store.k)
        store.check()


def test_a_child_forked_after_import_and_can_use_has_the_gpu(run_python):
    run_python("""
        import os, kjit, torch
        assert kjit.can_use_store_cache(256)
        if os.fork() == 0:
            rows, caches = torch.arange(64.0).view(1, 64), torch.zeros(2, 4, 64).cuda()
            kjit.store_cache(rows.cuda(), rows.cuda(), caches[0], caches[1], torch.tensor([2]).cuda())
            os._exit(0 if torch.equal(caches.cpu()[:, 2], rows.expand(2, 64)) else 1)
        assert os.wait()[1] == 0
    """)


def test_cupy_arrays_are_stored_on_cupys_current_stream():
    cupy = pytest.importorskip("cupy")
    store = Store(dtype=torch.float16)
    arrays = [cupy.from_dlpack(tensor) for tensor in store.args]
    with cupy.cuda.Stream(non_blocking=True) as stream:
        stream.begin_capture()
        kjit.store_cache(*arrays)
        graph = stream.end_capture()
    assert not store.k_cache.any()
    graph.launch()
    store.check()

    store = Store(dtype=torch.float16)
    kjit.store_cache(*map(cupy.from_dlpack, store.args))
    store.check()


@pytest.mark.parametrize(
    "spoil",
    [torch.Tensor.cpu, torch.Tensor.to_sparse, torch.Tensor.float, torch.Tensor.tolist, torch.Tensor.flatten],
    ids=lambda method: method.__name__,
)
def test_bad_input_is_named_and_writes_nothing(spoil):
    store = Store()
    with pytest.raises((TypeError, ValueError), match=r"^store_cache: v_cache "):
        kjit.store_cache(store.k, store.v, store.k_cache, spoil(store.v_cache), store.indices)
    assert not store.k_cache.any()


def test_topk_plans_and_selects():
    scores = torch.randperm(2 * 4096, device="cuda").float().view(2, 4096)
    lengths = torch.tensor([4096, 3000], dtype=torch.int32, device="cuda")
    pages = torch.arange(64, dtype=torch.int32, device="cuda").repeat(2, 1)
    out = torch.zeros(2, 100, dtype=torch.int32, device="cuda")
    kjit.topk_transform_512_v2(scores, lengths, pages, out, 64, kjit.plan_topk_v2(lengths), sorted=True)
    for row, length in enumerate([4096, 3000]):
        assert out[row].tolist() == sorted(scores[row, :length].cpu().topk(100).indices.tolist())


def test_the_fused_op_on_views_of_one_projection_compiles_to_the_separate_ops():
    projection = torch.randn(5, 8, 64, device="cuda").bfloat16()
    weights = [torch.randn(64, device="cuda").bfloat16() for _ in "qk"]
    table, slots = torch.randn(9, 64, device="cuda"), torch.randperm(9, device="cuda")[:5]

    def separate(qkv, k_cache, v_cache):
        kjit.fused_inplace_qknorm_rope(qkv[:, :4], qkv[:, 4:6], *weights, table, slots, is_neox=True)
        kjit.store_cache(qkv[:, 4:6], qkv[:, 6:], k_cache, v_cache, slots)

    def fused(qkv, k_cache, v_cache):
        q, k, v = qkv[:, :4], qkv[:, 4:6], qkv[:, 6:]
        kjit.fused_qknorm_rope_store(q, k, v, *weights, table, slots, k_cache, v_cache, slots, is_neox=True)

    expected, got = ([projection.clone(), *(projection.new_zeros(9, 2, 64) for _ in "kv")] for _ in range(2))
    separate(*expected)
    torch.compile(fused, fullgraph=True, backend="aot_eager")(*got)
    assert not torch.equal(got[0], projection)
    assert all(map(torch.equal, got, expected))


def test_a_users_template_runs_on_tensors_scalars_and_a_struct():
    class Line(ctypes.Structure):
        _fields_ = (("slope", ctypes.c_float), ("offset", ctypes.c_int))

    source = """
        struct Line { float slope; int offset; };
        template <class T> __global__ void apply(const T* x, const T* bias, T* y, long count, double gain, Line line) {
          const long i = blockIdx.x * blockDim.x + threadIdx.x;
          if (i < count) y[i] = gain * (line.slope * x[i] + line.offset) + (bias ? bias[i] : 0);
        }
    """
    apply = kjit.load_jit("apply", source=source, entries=["apply<{type}>"], params=[kjit.dtype("type")])
    x = torch.arange(1000.0, device="cuda").requires_grad_()
    y = torch.zeros(1000, device="cuda")
    apply(type=x.dtype).launch(x, None, y, 900, 0.5, Line(4, 6), grid=8, block=128)
    assert y.tolist() == [2 * i + 3 for i in range(900)] + [0] * 100
