"""The norms and the SiLU that also quantize, in SGLang's own MLP and block-FP8 linear layers, on the CPU.

PyTorch stands in for the kernels on both sides, so a difference is one of wiring.
"""

import functools
import sys
from contextlib import nullcontext
from types import SimpleNamespace

import pytest

torch = pytest.importorskip("torch")
if "sglang_rig" in sys.modules:
    pytest.skip("needs a process in which SGLang has no stand-ins", allow_module_level=True)
pytest.importorskip("sglang.srt.models.qwen3", reason="needs all of SGLang's dependencies", exc_type=ImportError)

from sglang.srt.layers import activation, layernorm, linear
from sglang.srt.layers.quantization import fp8_utils
from sglang.srt.layers.quantization.fp8 import Fp8Config
from sglang.srt.model_executor.cuda_graph_config import default_cuda_graph_config
from sglang.srt.models import qwen2
from sglang.srt.runtime_context import get_context, get_parallel
from sglang_reset import forget_counts

import kjit
from kjit.sglang import _fp8_layers, _norms, _startup

HIDDEN, WIDTH, GROUP = 256, 384, 128
TRITON, DEEPGEMM = fp8_utils.triton_w8a8_block_fp8_linear, fp8_utils.deepgemm_w8a8_block_fp8_linear_with_fallback


def quantize(x, q, scales):
    groups = x.float().unflatten(1, (-1, GROUP))
    scales.copy_(groups.abs().amax(2) / 448)
    return q.copy_((groups / scales[..., None]).flatten(1)), scales


def silu_and_mul(x, out):
    gate, up = x.float().chunk(2, 1)
    return out.copy_(torch.nn.functional.silu(gate) * up)


def add_and_normalize(x, residual, weight, eps):
    residual += x
    return x.copy_(torch.nn.functional.rms_norm(residual, x.shape[1:], weight, eps))


@pytest.fixture(autouse=True)
def log(driver, monkeypatch):
    """Lists SGLang's own quantizations, and the strides of the scales that each GEMM gets."""
    events = []

    def sglangs_quantize(x, _, column_major_scales=False, **__):
        events.append("quantize")
        scales = torch.empty(x.shape[1] // GROUP, 4).T[: len(x)]
        return quantize(
            x, torch.empty_like(x, dtype=torch.float8_e4m3fn), scales if column_major_scales else scales.contiguous()
        )

    def gemm(q, weight, scales, *_, output_dtype, **__):
        events.append(scales.stride())
        return ((q.float() * scales.repeat_interleave(GROUP, 1)) @ weight.float().T).to(output_dtype)

    for name in ("per_token_group_quant_fp8", "sglang_per_token_group_quant_fp8"):
        monkeypatch.setattr(fp8_utils, name, sglangs_quantize)
    for name in ("w8a8_block_fp8_matmul_triton", "w8a8_block_fp8_matmul_deepgemm"):
        monkeypatch.setattr(fp8_utils, name, gemm)
    monkeypatch.setattr(activation, "silu_and_mul", silu_and_mul, raising=False)
    monkeypatch.setattr(layernorm, "fused_add_rmsnorm", add_and_normalize, raising=False)
    monkeypatch.setattr(linear, "use_symmetric_memory", lambda *_, **__: nullcontext())
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda *_: (9, 0))
    monkeypatch.setattr(
        kjit._ops, "silu_and_mul_fp8", lambda x, q, scales: quantize(silu_and_mul(x, x.new_empty(q.shape)), q, scales)
    )
    monkeypatch.setattr(
        kjit._ops,
        "rmsnorm_fp8",
        lambda x, weight, q, scales, residual, out, eps: quantize(
            add_and_normalize(out, residual, weight, eps), q, scales
        ),
    )
    torch.manual_seed(0)
    with (
        torch.no_grad(),
        get_context().override_server_args(cuda_graph_config=default_cuda_graph_config()),
        get_parallel().override(tp_size=1, attn_tp_size=1, moe_tp_size=1, tp_rank=0, attn_tp_rank=0, tp_group=None),
    ):
        yield events
    forget_counts()


class Layer(torch.nn.Module):
    forward = qwen2.Qwen2DecoderLayer.forward

    def __init__(self, gemm=TRITON, width=WIDTH):
        super().__init__()
        config = Fp8Config(is_checkpoint_fp8_serialized=True, weight_block_size=[GROUP, GROUP])
        self.mlp = qwen2.Qwen2MLP(HIDDEN, width, "silu", config)
        self.post_attention_layernorm = layernorm.RMSNorm(HIDDEN, 0.25).bfloat16()
        for parameter in self.parameters():
            parameter.data = torch.randn(parameter.shape).to(parameter.dtype)
        for module in (self.mlp.act_fn, self.post_attention_layernorm):
            module._forward_method = module.forward_cuda
        for projection in (self.mlp.gate_up_proj, self.mlp.down_proj):
            projection.quant_method.w8a8_block_fp8_linear, projection.small_m_w8a16 = gemm, False

    def step(self, between=lambda x: x):
        x, residual = torch.randn(2, 3, HIDDEN, generator=torch.Generator().manual_seed(1)).bfloat16()
        x, residual = self.post_attention_layernorm(x, residual, None)
        return torch.stack([self.mlp(between(x)), x, residual])

    def prepare(self, dtype=torch.bfloat16, verdict=""):
        _norms._ADD.verdicts[_norms._kind(torch.empty(1, HIDDEN).bfloat16(), torch.empty(1).bfloat16(), False)] = (
            verdict
        )
        model = SimpleNamespace(
            model=self, dtype=dtype, is_generation=False, model_config=SimpleNamespace(model_path="")
        )
        _startup.prepare(model)


@pytest.mark.parametrize(("gemm", "strides"), [(TRITON, [(2, 1), (3, 1)]), (DEEPGEMM, [(1, 4), (1, 4)])])
def test_each_gemm_gets_what_it_would_have_made_itself(gemm, strides, log):
    layer = Layer(gemm)
    expected = layer.step()
    assert log == ["quantize", strides[0], "quantize", strides[1]]
    log.clear()
    layer.prepare()
    assert torch.equal(layer.step(), expected)
    assert (log, kjit.sglang.status()["fused_fp8"].served) == (strides, 2)


def test_a_linear_layer_quantizes_any_other_tensor_itself(log):
    layer = Layer()
    expected = layer.step(torch.neg)
    layer.prepare()
    assert torch.equal(layer.step(torch.neg), expected)
    assert log.count("quantize") == 3


def test_a_norm_whose_bits_differ_stays_sglangs(log):
    layer = Layer()
    layer.prepare(verdict="its bits differ")
    layer.step()
    assert log == ["quantize", (2, 1), (3, 1)]


def test_after_a_refusal_sglang_takes_both_steps(monkeypatch):
    def refuse(*_, **__):
        raise kjit.DriverError("out of order")

    layer = Layer()
    expected = layer.step()
    layer.prepare()
    for op in ("rmsnorm_fp8", "silu_and_mul_fp8"):
        monkeypatch.setattr(kjit._ops, op, refuse)
    assert torch.equal(layer.step(), expected)
    assert _fp8_layers.TALLY.handed_back == {"out of order": 2}


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (lambda layer: setattr(layer, "forward", layer.step), "Layer.step has no one-launch form"),
        (lambda layer: setattr(layer.mlp, "forward", layer.step), "Layer.step has no one-launch form"),
        (
            lambda layer: setattr(layer.mlp.gate_up_proj.quant_method, "w8a8_block_fp8_linear", quantize),
            "quantize has no one-launch form",
        ),
        (lambda layer: setattr(layer.post_attention_layernorm, "cast_x_before_out_mul", True), "not sglang-kernel's"),
        (lambda _: get_context().override("test", enable_lora=True), "LoRA"),
    ],
)
def test_other_code_and_settings_are_left_alone(change, reason, caplog):
    layer = Layer()
    change(layer)
    layer.prepare()
    is_active, detail = kjit.sglang.status()["fused_fp8"]
    assert (is_active, reason in detail) == (False, True), detail
    assert "fused_fp8" not in caplog.text


def test_changed_code_is_left_alone_with_a_warning(log, monkeypatch, caplog):
    forward = qwen2.Qwen2MLP.forward
    monkeypatch.setattr(qwen2.Qwen2MLP, "forward", functools.wraps(forward)(lambda *args: forward(*args)))  # noqa: PLW0108
    layer = Layer()
    layer.prepare()
    layer.step()
    assert log.count("quantize") == 2
    assert "fused_fp8: Qwen2MLP.forward is not SGLang 1.0.1's" in caplog.text


def test_an_input_of_one_group_is_left_to_sglangs_per_token_kernel(log):
    layer = Layer(width=GROUP)
    layer.prepare()
    layer.step()
    assert log == [(2, 1), "quantize", (1, 4)]


def test_fp16_is_left_alone():
    Layer().prepare(torch.float16)
    assert kjit.sglang.status()["fused_fp8"] == (False, "the model doesn't run in bf16 on Hopper")
