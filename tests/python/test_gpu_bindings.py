"""Every op on a GPU from Python, torch.compile and C, against a few lines of PyTorch. `kjit selftest` covers C++."""

import ctypes
import os
import subprocess
from pathlib import Path

import pytest

torch = pytest.importorskip("torch")
if os.environ.get("KJIT_TEST_FAKE_CUDA") or not torch.cuda.is_available():
    pytest.skip("needs a GPU and its real driver", allow_module_level=True)

import kjit

TOKENS, DIM = 5, 64
F = torch.nn.functional


def normal(*shape, dtype=torch.bfloat16):
    return torch.randn(*shape, device="cuda").to(dtype)


def distinct(limit, *shape, dtype=torch.int64):
    return torch.randperm(limit, device="cuda")[: torch.Size(shape).numel()].view(shape).to(dtype)


def heads():
    weights = {"q_weight": normal(DIM), "k_weight": normal(DIM)}
    return {"q": normal(TOKENS, 4, DIM), "k": normal(TOKENS, 2, DIM)}, weights


def angles():
    turns = normal(9, DIM // 2, dtype=torch.float32)
    return {
        "cos_sin_cache": torch.cat([turns.cos(), turns.sin()], 1),
        "positions": distinct(9, TOKENS),
        "is_neox": True,
    }


def store():
    rows = {name: normal(TOKENS, 2, DIM) for name in "kv"}
    return rows | {"k_cache": normal(9, 2, DIM), "v_cache": normal(9, 2, DIM), "indices": distinct(9, TOKENS)}


def topk():
    scores = distinct(2 * 4096, 2, 4096, dtype=torch.float32)
    lengths = torch.full((2,), 4096, dtype=torch.int32, device="cuda")
    tables = {"page_tables": distinct(128, 2, 64, dtype=torch.int32), "page_size": 64, "sorted": True}
    return {"scores": scores, "seq_lens": lengths, "out_page_indices": lengths.new_zeros(2, 512)} | tables


def normed(x, weight):
    return F.rms_norm(x.float(), weight.shape, weight.float(), 1e-6)


def rotated(x, given):
    cos, sin = given["cos_sin_cache"][given["positions"], None].chunk(2, -1)
    a, b = x.float().chunk(2, -1)
    return torch.cat([a * cos - b * sin, b * cos + a * sin], -1)


def both(given):
    return {name: rotated(normed(given[name], given[f"{name}_weight"]), given) for name in "qk"}


def stored(given, names):
    return {f"{n}_cache": given[f"{n}_cache"].index_put((given["indices"],), given[n].bfloat16()) for n in names}


def picked(given):
    picks = given["scores"].topk(512).indices.sort().values
    return {"out_page_indices": given["page_tables"].gather(1, picks // 64) * 64 + picks % 64}


def selecting():
    given = topk()
    given["out_indices"] = given.pop("out_page_indices")
    return given


def index_heads():
    return {"idx_k": normal(TOKENS, DIM), "idx_k_cache": normal(9, DIM), "idx_v": None, "idx_v_cache": None}


def routed(given):
    weights, ids = given["logits"].softmax(1).topk(4)
    return {"weights": weights, "ids": ids}


def zeros(*shape):
    return torch.zeros(shape, dtype=torch.int32, device="cuda")


def aligned(given):
    """For distinct experts and blocks of two."""
    experts, order = given["ids"].sort()
    padded = torch.stack([order, torch.full_like(order, TOKENS)], 1).flatten()
    return {"sorted": padded, "block_experts": experts, "total": zeros(1) + 2 * TOKENS}


def filtered(given):
    gate, up = given["x"].float().chunk(2, 1)
    return {"out": torch.where(given["expert_ids"][:, None] < 0, given["out"], F.silu(gate) * up)}


# By the name in C: the name in Python, the arguments, and the outputs that they should give.
OPS = {
    "store_cache": ("store_cache", store, lambda a: stored(a, "kv")),
    "store_kv_index": ("store_kv_index", lambda: store() | index_heads(), lambda a: stored(a, ["k", "v", "idx_k"])),
    "qknorm": (
        "qknorm",
        lambda: heads()[0] | heads()[1],
        lambda a: {name: normed(a[name], a[f"{name}_weight"]) for name in "qk"},
    ),
    "rope": ("rope", lambda: heads()[0] | angles(), lambda a: {name: rotated(a[name], a) for name in "qk"}),
    "qknorm_rope": ("fused_inplace_qknorm_rope", lambda: heads()[0] | heads()[1] | angles(), both),
    "qknorm_rope_store": (
        "fused_qknorm_rope_store",
        lambda: heads()[0] | heads()[1] | angles() | store(),
        lambda a: both(a) | stored(a | both(a), "kv"),
    ),
    "topk_v1": ("topk_transform_512", topk, picked),
    "topk_v2": ("topk_transform_512_v2", lambda: topk() | {"metadata": None}, picked),
    "topk_select": ("topk_select", selecting, lambda a: {"out_indices": picked(a)["out_page_indices"]}),
    "act_and_mul": (
        "act_and_mul",
        lambda: {"x": normal(TOKENS, 2 * DIM), "out": normal(TOKENS, DIM), "activation": "gelu"},
        lambda a: {"out": F.gelu(a["x"][:, :DIM].float()) * a["x"][:, DIM:]},
    ),
    "rmsnorm": (
        "rmsnorm",
        lambda: {name: normal(TOKENS, DIM) for name in ("x", "out", "residual")} | {"weight": normal(DIM)},
        lambda a: {"residual": a["x"] + a["residual"], "out": normed(a["x"].float() + a["residual"], a["weight"])},
    ),
    "moe_route": (
        "moe_route",
        lambda: {
            "logits": normal(TOKENS, DIM, dtype=torch.float32),
            "weights": zeros(TOKENS, 4).float(),
            "ids": zeros(TOKENS, 4),
            "k": 4,
        },
        routed,
    ),
    "moe_align": (
        "moe_align",
        lambda: {
            "ids": distinct(9, TOKENS),
            "sorted": zeros(2 * TOKENS),
            "block_experts": zeros(TOKENS),
            "total": zeros(1),
            "experts": 9,
            "block_size": 2,
        },
        aligned,
    ),
    "moe_act_and_mul": (
        "moe_act_and_mul",
        lambda: {"x": normal(TOKENS, 2 * DIM), "out": normal(TOKENS, DIM), "expert_ids": distinct(TOKENS, TOKENS) - 2},
        filtered,
    ),
    "argmax": (
        "argmax",
        lambda: {"logits": normal(TOKENS, 50257, dtype=torch.float32), "out": distinct(9, TOKENS)},
        lambda a: {"out": a["logits"].argmax(1)},
    ),
}


def from_python(op, given, _):
    getattr(kjit, OPS[op][0])(**given)


def from_torch_compile(op, given, _):
    torch.compiler.reset()
    function = getattr(kjit, OPS[op][0])
    torch.compile(lambda: function(**given), fullgraph=True)()


def c_value(value):
    if not isinstance(value, torch.Tensor):
        return f'"{value}"' if isinstance(value, str) else int(value)
    code = "KJIT_BFLOAT" if value.dtype == torch.bfloat16 else "KJIT_FLOAT" if value.is_floating_point() else "KJIT_INT"
    return (
        f"&(kjit_tensor){{.data = (void*){value.data_ptr()}UL, .device = {{KJIT_DEVICE_CUDA, 0}}, "
        f".ndim = {value.ndim}, .dtype = {{{code}, {8 * value.itemsize}, 1}}, "
        f".shape = (int64_t[]){{{', '.join(map(str, value.shape))}}}}}"
    )


def from_c(op, given, folder):
    """Compiles the call against the headers, and links it with the library that the package has loaded."""
    members = ", ".join(f".{name} = {c_value(value)}" for name, value in given.items() if value is not None)
    struct = "kjit_topk_args" if op.startswith("topk_v") else f"kjit_{op}_args"
    (folder / "call.c").write_text(f"""
        #include <kjit/kjit.h>
        const char* call(void) {{
          kjit_runtime* runtime;
          const {struct} args = {{.struct_size = sizeof(args), {members}}};
          if (kjit_runtime_create(NULL, &runtime) != KJIT_OK) return kjit_last_error();
          return kjit_{op}(runtime, &args, {"NULL, " * (op == "topk_v2")}NULL) == KJIT_OK ? "" : kjit_last_error();
        }}
    """)
    library = next(word for word in Path("/proc/self/maps").read_text().split() if "/libkjit.so" in word)
    include = Path(__file__).parents[2] / "include"
    subprocess.run(["cc", "-std=c11", "-shared", "-fPIC", f"-I{include}", "call.c", library], cwd=folder, check=True)
    call = ctypes.CDLL(folder / "a.out").call
    call.restype = ctypes.c_char_p
    assert call() == b""


@pytest.mark.parametrize("run", [from_python, from_torch_compile, from_c])
@pytest.mark.parametrize("op", OPS)
def test_an_op_gives_what_pytorch_does(op, run, tmp_path, monkeypatch):
    monkeypatch.setattr("torch._inductor.config.compile_threads", 1)
    _, make, reference = OPS[op]
    given = make()
    expected = reference(given)
    run(op, given, tmp_path)
    for name, values in expected.items():
        torch.testing.assert_close(given[name], values.to(given[name].dtype), msg=lambda text: f"{name}: {text}")  # noqa: B023


def test_outputs_are_made_when_they_are_not_given():
    x = normal(TOKENS, 2 * DIM)

    def chain(x):
        return kjit.argmax(kjit.rmsnorm(kjit.act_and_mul(x), x[0, :DIM]))

    expected = normed((F.silu(x[:, :DIM].float()) * x[:, DIM:]).bfloat16(), x[0, :DIM]).bfloat16().argmax(1)
    assert torch.equal(chain(x), expected)
    assert torch.equal(torch.compile(chain, fullgraph=True, backend="aot_eager")(x), expected)


def green_stream(multiprocessors):
    """A stream of a context that has only some of the GPU's multiprocessors."""
    driver = pytest.importorskip("cuda.bindings.driver")

    def checked(status, *values):
        assert status == driver.CUresult.CUDA_SUCCESS
        return values[0]

    device = checked(*driver.cuDeviceGet(0))
    whole = checked(*driver.cuDeviceGetDevResource(device, driver.CUdevResourceType.CU_DEV_RESOURCE_TYPE_SM))
    parts = checked(*driver.cuDevSmResourceSplitByCount(1, whole, 0, multiprocessors))
    described = checked(*driver.cuDevResourceGenerateDesc([parts[0]], 1))
    flags = driver.CUgreenCtxCreate_flags.CU_GREEN_CTX_DEFAULT_STREAM
    context = checked(*driver.cuGreenCtxCreate(described, device, flags))
    stream = checked(*driver.cuGreenCtxStreamCreate(context, driver.CUstream_flags.CU_STREAM_NON_BLOCKING, 0))
    return torch.cuda.ExternalStream(int(stream))


@pytest.mark.parametrize("multiprocessors", [8, 16, 32])
def test_ops_that_use_clusters_run_on_a_green_contexts_stream(multiprocessors):
    scores = distinct(2 * 262144, 2, 262144, dtype=torch.float32)
    lengths = torch.full((2,), 262144, dtype=torch.int32, device="cuda")
    pages, picks, best = lengths.new_zeros(2, 1), lengths.new_zeros(2, 512), lengths.new_zeros(2)

    def run():
        kjit.topk_transform_512_v2(scores, lengths, pages, picks, 262144, None, sorted=True)
        kjit.argmax(scores, best)

    def check():
        torch.cuda.synchronize()
        assert torch.equal(picks.long(), scores.topk(512).indices.sort().values)
        assert torch.equal(best.long(), scores.argmax(1))
        picks.zero_(), best.zero_()
        torch.cuda.synchronize()

    run()  # The whole GPU's answer must not serve the part.
    check()
    stream, graph = green_stream(multiprocessors), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph, stream=stream):
        run()
    with torch.cuda.stream(stream):
        for launch in run, graph.replay:
            launch()
            stream.synchronize()
            with torch.cuda.stream(torch.cuda.default_stream()):
                check()
