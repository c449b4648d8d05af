"""The hooks on SGLang's fp8 quantization and MLA store, without a GPU."""

from types import SimpleNamespace

import pytest
from sglang_rig import current

torch = pytest.importorskip("torch")

from sglang_calls import Tensor, call, installed, theirs_fixture  # noqa: F401
from test_sglang_calls import spy_on, traced
from test_sglang_startup import planned, runner_of, spelled

import kjit
from kjit.sglang import _fp8, _mla, _startup

pytestmark = pytest.mark.usefixtures("installed")

QUANTIZE = "per_token_group_quant"


@pytest.fixture(autouse=True)
def _on_hopper(monkeypatch):
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda *_: (9, 0))


@pytest.mark.parametrize(
    ("name", "dtype", "nan_as"),
    [(QUANTIZE, "bf16", "nan"), (QUANTIZE, "fp16", "max"), (f"{QUANTIZE}_8bit_v2", "bf16", "min")],
)
def test_nan_is_treated_as_by_the_kernel_that_sglang_would_run(name, dtype, nan_as, monkeypatch):
    seen = spy_on("quantize_fp8", monkeypatch)
    call(name, input=Tensor(3, 256, dtype=dtype))
    assert seen[0]["nan_as"] == nan_as


def test_sorted_rows_reach_the_row_filter(driver, monkeypatch):
    seen = spy_on("quantize_fp8", monkeypatch)
    ids, end = Tensor(7, dtype="int32"), Tensor(1, dtype="int32")
    call(QUANTIZE, sorted_token_ids=ids, num_tokens_post_padded=end, num_valid_tokens=2)
    assert [seen[0][name] for name in ("sorted", "row_counts", "assignments")] == [ids, end, 2]
    assert len(driver.launches) == 1


@pytest.mark.parametrize(("mode", "rounds"), [("legacy", True), ("dense", False)])
def test_the_fused_silu_rounds_as_its_mode_says(mode, rounds, driver, monkeypatch):
    seen, counts = spy_on("silu_and_mul_fp8", monkeypatch), Tensor(2, dtype="int32")
    q, scales = current(QUANTIZE)(Tensor(2, 3, 512), fuse_silu_and_mul=True, masked_m=counts, silu_and_mul_mode=mode)
    assert (q.shape, scales.shape, len(driver.launches)) == ((2, 3, 256), (2, 3, 2), 1)
    assert (seen[0]["round_activation"], seen[0]["row_counts"]) == (rounds, counts)


def test_new_column_major_scales_are_aligned_for_tma():
    _, scales = _fp8.new_outputs(torch.empty(2, 5, 256), 256, 128, by_columns=True)
    assert (scales.shape, scales.stride()) == ((2, 5, 2), (16, 1, 8))


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"output_q": Tensor(3, 256, dtype="int8")}, "int8"),
        ({"output_s": Tensor(3, 1, dtype="int32"), "scale_ue8m0": True}, "int32"),
        ({"output_q": None, "output_s": None, "scale_ue8m0": True}, "packed"),
        ({"group_size": 64}, "groups of 64"),
        ({"input": Tensor(3, 256, dtype="fp32")}, "fp32"),
        ({"input": Tensor(3, 256, dtype="fp16"), "scale_ue8m0": True}, "bf16 on Hopper"),
    ],
)
def test_what_kjit_lacks_goes_to_sglang(changes, reason, driver):
    (hook,) = (hook for hook in _fp8.HOOKS if hook.name == QUANTIZE)
    given = {"input": Tensor(3, 256), "output_q": Tensor(3, 256, dtype="fp8_e4m3")}
    given |= {"output_s": Tensor(3, 2, dtype="fp32")} | changes
    assert hook(lambda **passed: passed, **given) == given
    assert (driver.launches, reason in hook.status().detail) == ([], True)


def test_on_blackwell_the_fused_silu_stays_sglangs(monkeypatch):
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda *_: (10, 0))
    assert _fp8.HOOKS[0](lambda *_, **__: "theirs", Tensor(3, 512), fuse_silu_and_mul=True) == "theirs"


@pytest.mark.parametrize(("options", "reserved"), [({}, (0, False)), ({"reserved_skip_index": -1}, (-1, True))])
def test_the_mla_store_skips_the_slot_that_sglang_skips(options, reserved, monkeypatch):
    seen = spy_on("store_mla", monkeypatch)
    call("set_mla_kv_buffer", **options)
    assert (seen[0]["reserved_skip_index"], seen[0]["skip_negative"]) == reserved


def test_the_mla_query_needs_nvcc_only_for_rows_that_kjit_lacks(theirs):
    assert (current("can_use_set_mla_kv_buffer")(1024, 128), theirs) == (True, [])
    assert (current("can_use_set_mla_kv_buffer")(1032, 120), theirs) == (True, ["build"])


def test_both_trace_as_kjits_ops():
    from sglang_rig import mla, quantization

    def step(made):
        mla.set_mla_kv_buffer(**made["set_mla_kv_buffer"])
        return quantization.per_token_group_quant(made[QUANTIZE]["input"], column_major_scales=True)

    code = traced(step, [QUANTIZE, "set_mla_kv_buffer"])
    assert ("torch.ops.kjit.quantize_fp8." in code, "torch.ops.kjit.store_mla." in code) == (True, True)


def fp8_runner(kv_dtype=torch.bfloat16, *, has_scales=False):
    runner = runner_of("RowParallelLinear", "Experts")
    for layer in runner.model:
        layer.quant_method = SimpleNamespace(quant_config=SimpleNamespace(weight_block_size=[128, 128]))
    runner.model[1].w13_weight = None
    widths = {"kv_lora_rank": 512, "qk_rope_head_dim": 64, "kv_cache_dim": 656 if has_scales else 576}
    runner.token_to_kv_pool = SimpleNamespace(**widths, dtype=kv_dtype, dsa_kv_cache_store_fp8=has_scales)
    return runner


def test_nothing_is_loaded_after_start_up(driver):
    _startup.prepare(fp8_runner())
    before = kjit.stats()
    call(QUANTIZE)
    call(QUANTIZE, input=Tensor(3, 512), fuse_silu_and_mul=True)
    call("set_mla_kv_buffer")
    assert (len(driver.launches), kjit.stats()) == (3, before)


@pytest.mark.parametrize(
    ("kv_dtype", "has_scales"), [(torch.bfloat16, False), (torch.float8_e4m3fn, False), (torch.float8_e4m3fn, True)]
)
def test_a_models_plan_has_all_that_the_hooks_ask_for(kv_dtype, has_scales, tmp_path):
    config = {"architectures": ["DeepseekV3ForCausalLM"], "kv_lora_rank": 512}
    config |= {"qk_rope_head_dim": 64, "quantization_config": {"quant_method": "fp8", "weight_block_size": [128, 128]}}
    # SGLang may pick an fp8 cache for a sparse model by itself, so that one's plan needs no flag.
    plan = (
        planned(config | {"index_topk": 2048}, tmp_path) if has_scales else planned(config, tmp_path, kv_dtype=kv_dtype)
    )
    runner = fp8_runner(kv_dtype, has_scales=has_scales)
    needs = spelled([*_fp8.needs(list(runner.model), runner), *_mla.needs(runner)])
    assert len(needs) == 3
    assert needs <= plan
