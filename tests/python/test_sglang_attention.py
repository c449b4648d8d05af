"""The one-launch attention forward in SGLang's own model classes and KV pool, on the CPU.

PyTorch stands in for the kernels on both sides, so a difference is one of wiring: a wrong weight, slot, scale or layer.
"""

import importlib
import inspect
import logging
import sys
from contextlib import ExitStack
from types import SimpleNamespace

import pytest

torch = pytest.importorskip("torch")
if "sglang_rig" in sys.modules:
    pytest.skip("needs a process in which SGLang has no stand-ins", allow_module_level=True)
pytest.importorskip("sglang.srt.models.qwen3_moe", reason="needs all of SGLang's dependencies", exc_type=ImportError)

from sglang.kernels.ops.attention.rope import FusedSetKVBufferArg
from sglang.srt.layers import qk_norm
from sglang.srt.layers.attention import fused_set_kv_buffer
from sglang.srt.layers.rotary_embedding import base as rope_base
from sglang.srt.mem_cache.memory_pool import KVWriteLoc, MHATokenToKVPool
from sglang.srt.model_executor.cuda_graph_config import default_cuda_graph_config
from sglang.srt.model_executor.forward_context import ForwardContext, forward_context
from sglang.srt.model_executor.forward_mode import ForwardMode
from sglang.srt.plugins.hook_registry import HookType, _wrap_fn
from sglang.srt.runtime_context import get_context, get_parallel
from sglang_reset import forget_counts
from transformers import LlamaConfig

import kjit
from kjit.sglang import _attention, _startup

HIDDEN, HEADS, KV_HEADS, HEAD_DIM, LAYER, SLOTS = 256, 4, 2, 64, 5, 24
FP8 = torch.float8_e4m3fn
FAMILIES = ["qwen3.Qwen3Attention", "qwen3_moe.Qwen3MoeAttention", "llama.LlamaAttention", "qwen2.Qwen2Attention"]


def normalize(q, k, q_weight, k_weight, eps, head_dim=0):
    for x, weight in ((q, q_weight), (k, k_weight)):
        x.copy_(torch.nn.functional.rms_norm(x.float(), x.shape[-1:], weight.float(), eps))


def rotate(q, k, cos_sin_cache, positions, *, is_neox, fused_args: FusedSetKVBufferArg | None = None):
    cos, sin = cos_sin_cache[positions, None].float().chunk(2, -1)
    for x in (q[..., : 2 * cos.shape[-1]], k[..., : 2 * cos.shape[-1]]):
        a, b = x.chunk(2, -1) if is_neox else (x[..., ::2], x[..., 1::2])
        turned = a * cos - b * sin, b * cos + a * sin
        a.copy_(turned[0])
        b.copy_(turned[1])
    if fused_args:
        fused_args.k_buffer[fused_args.cache_loc] = k.flatten(1)
        fused_args.v_buffer[fused_args.cache_loc] = fused_args.value


def fused_op(*args, signature=inspect.signature(kjit.fused_qknorm_rope_store), **kwargs):  # noqa: B008
    given = SimpleNamespace(**signature.bind(*args, **kwargs).arguments)
    if given.norm == "rms":
        normalize(given.q, given.k, given.q_weight, given.k_weight, given.eps)
    rotate(given.q, given.k, given.cos_sin_cache, given.positions, is_neox=given.is_neox)
    for x, cache, scale in ((given.k, given.k_cache, given.k_scale), (given.v, given.v_cache, given.v_scale)):
        kept = given.indices != given.reserved_skip_index
        cache[given.indices[kept]] = (x[kept] / scale).to(given.kv_dtype).view(cache.dtype)


class Backend:
    """Stores as SGLang's Triton backend does, and gives a result that depends on q, k, v and the cache."""

    def __init__(self, pool):
        self.token_to_kv_pool, self.stores = pool, 0

    def forward(self, q, k, v, layer, batch, save_kv_cache):
        kv = self.token_to_kv_pool.layer_router.layer(layer.layer_id)
        if save_kv_cache:
            self.stores += 1
            kv.store(layer, KVWriteLoc.for_batch(batch), k.clone(), v.clone(), layer.k_scale, layer.v_scale)
        cached = kv.key().float()[batch.out_cache_loc] - 2 * kv.value().float()[batch.out_cache_loc]
        assert q.shape == (len(k), layer.tp_q_head_num * layer.head_dim)
        return q + (cached + 3 * k + 5 * v).flatten(1).repeat(1, layer.tp_q_head_num // layer.tp_k_head_num).to(q.dtype)


class Projection(torch.nn.Linear):
    """SGLang's own need a process group."""

    def forward(self, x):
        return super().forward(x), None


@pytest.fixture(autouse=True)
def settings(driver, monkeypatch):
    """Takes SGLang's CUDA paths, and gives a function that changes the server's arguments."""
    for module in (qk_norm, rope_base, fused_set_kv_buffer):
        monkeypatch.setattr(module, "_is_cuda", True)
    monkeypatch.setattr(qk_norm, "_is_cpu", False)
    monkeypatch.setattr(qk_norm, "can_use_fused_inplace_qknorm", lambda *_: True)
    monkeypatch.setattr(qk_norm, "fused_inplace_qknorm", normalize)
    monkeypatch.setattr(rope_base, "apply_rope_with_cos_sin_cache_inplace", rotate, raising=False)
    monkeypatch.setattr(kjit._ops, "fused_qknorm_rope_store", fused_op)
    torch.manual_seed(0)
    with ExitStack() as stack:
        stack.enter_context(torch.no_grad())
        stack.enter_context(get_context().override_server_args(cuda_graph_config=default_cuda_graph_config()))
        stack.callback(forget_counts)
        yield lambda **fields: get_context().override("test", **fields)


def make_layer(family, tp=1, **options):
    module, name = family.split(".")
    kind = getattr(importlib.import_module(f"sglang.srt.models.{module}"), name)
    config = LlamaConfig(hidden_size=HIDDEN, num_attention_heads=HEADS, head_dim=HEAD_DIM)
    config.partial_rotary_factor = options.pop("partial_rotary_factor", 1)
    offered = {"config": config, "rms_norm_eps": 0.25, "head_dim": HEAD_DIM, "max_position_embeddings": 64}
    options |= {key: value for key, value in offered.items() if key in inspect.signature(kind).parameters}
    with get_parallel().override(tp_size=tp, attn_tp_size=tp, moe_tp_size=tp, tp_rank=0, attn_tp_rank=0):
        layer = kind(hidden_size=HIDDEN, num_heads=HEADS, num_kv_heads=KV_HEADS, layer_id=LAYER, **options)
    layer.qkv_proj, layer.o_proj = (
        Projection(HIDDEN, layer.q_size + 2 * layer.kv_size),
        Projection(layer.q_size, HIDDEN),
    )
    for parameter in layer.parameters():
        parameter.data = torch.randn_like(parameter).bfloat16() / 4
    layer.rotary_emb._forward_method = layer.rotary_emb.forward_cuda
    return layer


def make_runner(layer, kv_dtype=torch.bfloat16, backend="triton", kind=MHATokenToKVPool, **options):
    """A pipeline stage of three layers, of which this is the second."""
    pool = kind(
        SLOTS, 1, kv_dtype, layer.num_kv_heads, HEAD_DIM, 3, "cpu", False,
        start_layer=LAYER - 1, end_layer=LAYER + 2, **options,
    )  # fmt: skip
    return SimpleNamespace(
        model=torch.nn.ModuleList([layer]), token_to_kv_pool=pool, dtype=torch.bfloat16, is_generation=False,
        prefill_attention_backend_str=backend, decode_attention_backend_str=backend,
        model_config=SimpleNamespace(model_path="model"),
    )  # fmt: skip


def step(runner, mode=ForwardMode.DECODE):
    """The layer's output, every layer's cache, and how often attention had to store."""
    pool = runner.token_to_kv_pool
    for cache in (*pool.k_buffer, *pool.v_buffer):
        cache.zero_()
    hidden = torch.randn(3, HIDDEN, generator=torch.Generator().manual_seed(1)).bfloat16()
    batch = SimpleNamespace(
        forward_mode=mode, out_cache_loc=torch.tensor([7, SLOTS, 2]), out_cache_loc_is_physical=True,
        global_num_token_non_padded_cpu=None,
    )  # fmt: skip
    backend = Backend(pool)
    with forward_context(ForwardContext(backend)):
        out = runner.model[0](positions=torch.tensor([9, 0, 33]), hidden_states=hidden, forward_batch=batch)
    return out, torch.stack([*pool.k_buffer, *pool.v_buffer]), backend.stores


def assert_fused_and_the_same(runner, mode=ForwardMode.DECODE):
    *expected, _ = step(runner, mode)
    assert expected[1].any()
    _startup.prepare(runner)
    *found, stores = step(runner, mode)
    assert (stores, _attention.LAYERS.served) == (0, 1), _attention.LAYERS.status()
    assert all(map(torch.equal, found, expected))


def assert_left_alone(runner, reason):
    _startup.prepare(runner)
    assert not isinstance(runner.model[0].forward, _attention.FusedAttention)
    is_active, detail = _attention.LAYERS.status()
    assert not is_active
    assert reason in detail


@pytest.mark.parametrize("mode", [ForwardMode.DECODE, ForwardMode.EXTEND])
@pytest.mark.parametrize("tp", [1, 2, 4])
@pytest.mark.parametrize("family", FAMILIES)
def test_the_fused_forward_gives_sglangs_output_and_cache(family, tp, mode):
    assert_fused_and_the_same(make_runner(make_layer(family, tp)), mode)


@pytest.mark.parametrize("scaled", [False, True])
@pytest.mark.parametrize("family", FAMILIES)
def test_so_it_does_with_an_fp8_cache(family, scaled):
    layer = make_layer(family)
    if scaled:
        layer.attn.k_scale, layer.attn.v_scale = torch.tensor(0.3), torch.tensor(1.7)
    assert_fused_and_the_same(make_runner(layer, FP8))


def test_a_16_bit_cache_ignores_a_checkpoints_scales():
    layer = make_layer("llama.LlamaAttention")
    layer.attn.k_scale = layer.attn.v_scale = torch.tensor(0.3)
    assert_fused_and_the_same(make_runner(layer))


def test_partial_rope_of_neighbours_is_followed():
    layer = make_layer("llama.LlamaAttention", partial_rotary_factor=0.5, rope_is_neox_style=False)
    assert_fused_and_the_same(make_runner(layer))


def test_after_a_refusal_a_layer_has_sglangs_forward_again(monkeypatch):
    def refuse(*_, **__):
        raise kjit.InvalidArgumentError("refused")

    runner = make_runner(make_layer("qwen3.Qwen3Attention"))
    *expected, _ = step(runner)
    _startup.prepare(runner)
    monkeypatch.setattr(kjit._ops, "fused_qknorm_rope_store", refuse)
    for _ in range(2):
        *found, stores = step(runner)
        assert all(map(torch.equal, found, expected))
        assert (stores, _attention.LAYERS.handed_back) == (1, {"refused": 1})


@pytest.mark.parametrize(
    ("fields", "reason"),
    [
        ({"attn_dp_size": 2}, "data-parallel"),
        ({"attn_cp_size": 2}, "context-parallel"),
        ({"dcp_size": 2}, "context-parallel"),
        ({"enable_two_batch_overlap": True}, "two-batch"),
        ({"speculative_algorithm": "EAGLE"}, "speculative"),
        ({"dllm_algorithm": "LowConfidence"}, "diffusion"),
        ({"enable_lora": True}, "LoRA"),
        ({"enable_torch_compile": True}, "torch.compile"),
        ({"enable_deterministic_inference": True}, "deterministic"),
        ({"kv_canary": "log"}, "canary"),
    ],
)
def test_a_server_with_other_features_keeps_sglangs_forward(fields, reason, settings):
    runner = make_runner(make_layer("qwen3.Qwen3Attention"))
    settings(**fields)
    assert_left_alone(runner, reason)


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"kind": type("WindowPool", (MHATokenToKVPool,), {})}, "WindowPool"),
        ({"kv_cache_layout": "hnd"}, "hnd"),
        ({"kv_dtype": torch.float16}, "float16"),
        ({"backend": "minicpm_sparse"}, "minicpm_sparse"),
        ({"backend": "trtllm_mha", "kv_dtype": FP8}, "trtllm_mha"),
    ],
)
def test_so_does_one_that_stores_in_another_way(options, reason):
    assert_left_alone(make_runner(make_layer("qwen3.Qwen3Attention"), **options), reason)


def test_the_separate_steps_of_such_a_server_are_loaded_ahead(settings, monkeypatch):
    loaded = []
    monkeypatch.setattr(_startup, "preload", loaded.extend)
    runner = make_runner(make_layer("qwen3.Qwen3Attention"), FP8)
    settings(enable_lora=True)
    _startup.prepare(runner)
    assert set(map(repr, loaded)) >= {
        repr(kjit.builtin("store_cache")(row_bytes=KV_HEADS * HEAD_DIM)),
        repr(kjit.builtin("qknorm")(head_dim=HEAD_DIM, arithmetic="sglang")),
        repr(kjit.builtin("rope")(rope_dim=HEAD_DIM)),
    }


def test_a_cast_to_fp8_with_other_bits_is_noticed(monkeypatch):
    def saturating(q, k, v, *args, **kwargs):
        fused_op(q, k, v.clamp(-1, 1), *args, **kwargs)

    monkeypatch.setattr(kjit._ops, "fused_qknorm_rope_store", saturating)
    assert_left_alone(make_runner(make_layer("llama.LlamaAttention"), FP8), "casts to fp8")


@pytest.mark.parametrize(
    "target",
    [
        "models.qwen3.Qwen3Attention.forward",
        "models.qwen3.Qwen3Attention.forward_prepare_native",
        "models.qwen3.apply_qk_norm_rope",
        "layers.qk_norm.apply_qk_norm",
        "layers.radix_attention.RadixAttention.forward",
        "layers.rotary_embedding.base.RotaryEmbedding.forward_cuda",
        "mem_cache.memory_pool.MHATokenToKVPool.set_kv_buffer",
    ],
)
def test_changed_code_is_left_alone_with_a_warning(target, monkeypatch, caplog):
    from pkgutil import resolve_name

    hooked = _wrap_fn(resolve_name(f"sglang.srt.{target}"), lambda *_, **__: None, HookType.BEFORE)
    monkeypatch.setattr(f"sglang.srt.{target}", hooked)
    with caplog.at_level(logging.WARNING, "kjit"):
        assert_left_alone(make_runner(make_layer("qwen3.Qwen3Attention")), "is not SGLang 1.0.1's")
    assert hooked.__qualname__ in caplog.text


def test_a_subclass_counts_unless_it_overrides_what_is_replaced():
    layer = make_layer("llama.LlamaAttention")
    layer.__class__ = type("Heir", (type(layer),), {})
    assert_fused_and_the_same(make_runner(layer))
    forget_counts()
    layer = make_layer("llama.LlamaAttention")
    layer.__class__ = type("Rebel", (type(layer),), {"forward_prepare_native": lambda *_: None})
    assert_left_alone(make_runner(layer), "no one-launch form")
