"""What the SGLang plugin builds when a server starts, for models that are only the names of their layers."""

import json
import logging
import sys
from types import SimpleNamespace

import pytest

torch = pytest.importorskip("torch")

from sglang_calls import Tensor, call, installed, theirs_fixture  # noqa: F401

import kjit
from kjit.sglang import _specs, _startup, _topk


def runner_of(*layers):
    model = torch.nn.ModuleList(type(name, (torch.nn.Module,), {})() for name in layers)
    config = SimpleNamespace(model_path="/models/mine")
    return SimpleNamespace(model=model, dtype=torch.bfloat16, is_generation=True, model_config=config)


@pytest.mark.usefixtures("installed")
def test_nothing_is_loaded_after_start_up(driver):
    _startup.prepare(runner_of("SiluAndMul"))
    before = kjit.stats()
    for name in ("run_activation", "argmax", "clamp_position_cuda", "small_field_copy"):
        call(name)
    assert len(driver.launches) == 4
    assert kjit.stats() == before


@pytest.mark.usefixtures("installed")
@pytest.mark.parametrize("name", ["plan_topk_v2", "topk_transform_paged_v2"])
@pytest.mark.parametrize(
    ("indexer", "dcp", "lacking"),
    [({}, False, ""), ({"index_kpool": 4}, False, "pooled keys"), ({}, True, "decode context parallelism")],
)
def test_sglangs_topk_is_built_at_the_first_call_only_for_a_form_that_kjit_lacks(
    name, indexer, dcp, lacking, driver, theirs, monkeypatch, caplog
):
    context = SimpleNamespace(get_parallel=lambda: SimpleNamespace(dcp_enabled=dcp))
    monkeypatch.setitem(sys.modules, "sglang.srt.runtime_context", context)
    runner = runner_of("Indexer")
    vars(runner.model[0]).update(indexer, index_topk=2048)
    with caplog.at_level(logging.WARNING, "kjit"):
        _startup.prepare(runner)
    call(name)
    assert (theirs, len(driver.launches)) == (["build"] if lacking else [], 1)
    assert [lacking in record.message for record in caplog.records] == [True] * bool(lacking)


def test_a_scheduler_of_another_shape_still_starts(caplog):
    with caplog.at_level(logging.WARNING, "kjit"):
        assert _startup.prepare_then_capture(lambda _: "captured", SimpleNamespace()) == "captured"
    assert "not laid out as 1.0.1" in caplog.text


START = """
    import pytest, kjit
    from test_sglang_startup import _startup, runner_of
"""


@pytest.mark.usefixtures("driver")
def test_with_compiling_off_start_up_stops_and_names_every_miss(run_python):
    checks = """
    _startup._topk._unhooked_form = lambda _: ""
    runner = runner_of("GeluAndMul", "FusedMoE", "Indexer")
    vars(runner.model[1]).update(num_experts=8, num_fused_shared_experts=0)
    runner.model[2].index_topk = 2048
    with pytest.raises(kjit.NotCachedError) as raised:
        _startup.prepare(runner)
    by_some_batches = ("moe_align", "moe_act_and_mul", "topk_v2")
    for wanted in ("act_and_mul", "argmax", "clamp_position", "copy_fields", *by_some_batches, "--model /models/mine"):
        assert f"kjit prewarm {wanted}" in str(raised.value)
    assert "rmsnorm" not in str(raised.value)
    """
    run_python(START + checks, KJIT_NO_COMPILE="1")


def planned(config, folder, **options):
    (folder / "config.json").write_text(json.dumps({"torch_dtype": "bfloat16", **config}))
    return set(map(repr, kjit.plan_model(folder, **options)))


def spelled(needs):
    return {repr(need.spec()) for need in needs}


@pytest.mark.parametrize(
    ("config", "indexer", "kernels"),
    [
        ({"model_type": "deepseek_v32", "index_topk": 2048}, "dsa.dsa_indexer", 1),
        ({"model_type": "deepseek_v4"}, "dsv4.indexer", 1),
        ({"model_type": "deepseek_v41", "index_topk": 512}, "dsv4.dsv41_sparse", 2),
    ],
)
def test_a_models_plan_has_its_indexers_topk(config, indexer, kernels, tmp_path):
    kind = type("Indexer", (), {"__module__": f"sglang.srt.layers.attention.{indexer}", "index_topk": 512})
    needs = spelled(_topk.needs(kind()))
    assert (len(needs), needs - planned(config, tmp_path)) == (kernels, set())


@pytest.mark.parametrize("kv_dtype", [torch.bfloat16, torch.float8_e4m3fn])
@pytest.mark.parametrize(("architecture", "norm"), [("Qwen3MoeForCausalLM", "rms"), ("LlamaForCausalLM", "none")])
def test_a_models_plan_has_all_that_the_plugin_asks_for(architecture, norm, kv_dtype, tmp_path):
    shape = {"hidden_size": 2048, "num_attention_heads": 32, "num_key_value_heads": 4, "head_dim": 128}
    config = {"architectures": [architecture], "hidden_act": "silu", **shape}
    dtype, row_bytes = torch.bfloat16, 4 * 128 * kv_dtype.itemsize
    needs = [
        *(_specs.ARGMAX, _specs.CLAMP_POSITION, _specs.COPY_FIELDS, _specs.act_and_mul(dtype), _specs.rmsnorm(dtype)),
        _specs.store_cache(row_bytes, row_bytes),
        _specs.rope(128, True, dtype),
        _specs.qknorm_rope_store(128, 128, True, dtype, kv_dtype, norm),
    ]
    if norm == "rms":
        needs.append(_specs.qknorm(128, dtype))
    if kv_dtype == dtype:  # SGLang's own RoPE with a store
        needs.append(_specs.qknorm_rope_store(128, 128, True, dtype, dtype, "none"))
    assert spelled(needs) <= planned(config, tmp_path, kv_dtype=kv_dtype)
