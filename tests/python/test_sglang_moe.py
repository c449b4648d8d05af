"""The hooks around a layer of experts, without a GPU."""

import sys
from types import SimpleNamespace

import pytest
from sglang_rig import activation

torch = pytest.importorskip("torch")

from sglang_calls import Tensor, arguments, call, installed, theirs_fixture  # noqa: F401
from test_sglang_calls import spy_on
from test_sglang_startup import planned, runner_of, spelled

import kjit
from kjit.sglang import _moe, _startup

pytestmark = pytest.mark.usefixtures("installed")


def start_server(monkeypatch, *, attention_ranks=1, packs_ids=False):
    runner = runner_of("FusedMoE", "TopK")
    experts, router = runner.model
    experts.num_experts, experts.num_fused_shared_experts = 129, 1
    router.topk_config = SimpleNamespace(top_k=9, num_shared_topk_slots=1, fused_gate_packed_ids=packs_ids)
    context = SimpleNamespace(get_parallel=lambda: SimpleNamespace(attn_dp_size=attention_ranks))
    monkeypatch.setitem(sys.modules, "sglang.srt.runtime_context", context)
    _startup.prepare(runner)
    return runner


def test_a_models_plan_has_all_that_start_up_loads(monkeypatch, tmp_path):
    runner = start_server(monkeypatch)
    modules = list(runner.model)
    needs = spelled([*_startup._certain_needs(modules, runner), *_moe.needs(modules, runner)])
    config = {"architectures": ["Glm4MoeForCausalLM"], "head_dim": 128, "num_key_value_heads": 8}
    config |= {"n_routed_experts": 128, "n_shared_experts": 1, "num_experts_per_tok": 8}
    assert (sum("moe_" in need for need in needs), needs - planned(config, tmp_path)) == (4, set())


def test_experts_load_nothing_after_start_up(driver, theirs, monkeypatch):
    start_server(monkeypatch)
    before = kjit.stats()
    call("moe_route_warp")
    call("moe_route_warp", scores=Tensor(3, 128, dtype="fp32"))
    call("moe_align_single_cta")
    activation.silu_and_mul(Tensor(3, 256), expert_ids=Tensor(3, dtype="int64"))
    assert (len(driver.launches), theirs, kjit.stats()) == (4, [], before)


@pytest.mark.parametrize("setting", [{"attention_ranks": 2}, {"packs_ids": True}])
def test_a_server_that_may_need_sglangs_router_builds_it_at_the_first_call(
    setting, driver, theirs, monkeypatch, caplog
):
    start_server(monkeypatch, **setting)
    assert "so SGLang will build its own" in caplog.text
    call("moe_route_warp")
    assert (len(driver.launches), theirs) == (1, ["build"])


@pytest.mark.parametrize(("applied", "scale", "shared_weight"), [(True, 2.5, 1.0), (False, 1.0, 0.4)])
def test_a_shared_expert_is_weighed_against_the_routed_scale(applied, scale, shared_weight, monkeypatch):
    seen = spy_on("moe_route", monkeypatch)
    options = {"routed_scaling_factor": 2.5, "apply_routed_scaling_factor_on_output": applied}
    weights, ids = call("moe_route_warp", topk=9, num_fused_shared_experts=1, **options)
    assert [seen[0][name] for name in ("k", "shared_experts", "scale", "shared_weight")] == [8, 1, scale, shared_weight]
    assert (weights.shape, weights.dtype, ids.shape, ids.dtype) == ((3, 9), torch.float32, (3, 9), torch.int32)


@pytest.mark.parametrize(
    ("name", "changes", "reason"),
    [
        ("moe_route_warp", {"scoring_func": "sqrtsoftplus"}, "scoring_func is sqrtsoftplus"),
        ("moe_route_warp", {"packed_out": Tensor(3, 8, dtype="int32")}, "packed_out"),
        ("moe_align_single_cta", {"pad_sorted_token_ids": False}, "pad_sorted_token_ids"),
        ("jit_moe_align_block_size", {"num_experts": 4097}, "experts is 4096"),
    ],
)
def test_a_rare_option_goes_to_sglang(name, changes, reason, driver):
    hook = next(hook for hook in kjit.sglang._table.KERNELS if hook.name == name)
    assert hook(lambda **_: "SGLang's", **arguments(name) | changes) == "SGLang's"
    assert reason in kjit.sglang.status()[name].detail
    assert driver.launches == []
