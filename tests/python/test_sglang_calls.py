"""The SGLang plugin without a GPU: who serves a call, and what reaches kjit's kernels."""

import inspect
import logging

import pytest
from sglang_rig import TARGETS, activation, current, diffusion, field_copy, kvcache, norm, original, rope, topk

torch = pytest.importorskip("torch")

from sglang_calls import DTYPES, Tensor, arguments, call, installed, theirs_fixture  # noqa: F401

import kjit.sglang

OPS = {
    "store_cache": "store_cache",
    "store_kv_index": "store_kv_index",
    "fused_inplace_qknorm": "qknorm",
    "apply_rope_inplace": "rope",
    "apply_rope_inplace_with_kvcache": "fused_qknorm_rope_store",
    "run_activation": "act_and_mul",
    "moe_route_warp": "moe_route",
    "moe_align_single_cta": "moe_align",
    "jit_moe_align_block_size": "moe_align",
    "set_mla_kv_buffer": "store_mla",
    "argmax": "argmax",
    "clamp_position_cuda": "clamp_position",
    "small_field_copy": "copy_fields",
    "fused_inplace_qknorm_rope": "fused_inplace_qknorm_rope",
    "topk_transform_paged": "topk_transform_512_v2",
    "plan_topk_v2": "plan_topk_v2",
    "topk_transform_paged_v2": "topk_transform_512_v2",
    "topk_transform_ragged_v2": "topk_select",
    "topk_transform_packed_v2": "topk_select",
    "topk_transform_bf16_small": "topk_select",
    "deep_select_topk": "topk_select",
    "topk_page_transform": "topk_select",
}


def spy_on(op, monkeypatch):
    """Gives the arguments of each call of one of kjit's ops, defaults included."""
    real, seen = getattr(kjit._ops, op), []

    def spy(*args, **kwargs):
        bound = inspect.signature(real).bind(*args, **kwargs)
        bound.apply_defaults()
        seen.append(bound.arguments)
        return real(*args, **kwargs)

    monkeypatch.setattr(kjit._ops, op, spy)
    return seen


@pytest.mark.usefixtures("installed")
@pytest.mark.parametrize("name", OPS)
def test_a_call_is_one_launch_with_sglangs_arithmetic_and_builds_nothing_of_sglangs(name, driver, theirs, monkeypatch):
    seen = spy_on(OPS[name], monkeypatch)
    call(name)
    assert len(driver.launches) == len(seen) == kjit.sglang.status()[name].served == 1
    assert seen[0].get("arithmetic", "sglang") == "sglang"
    assert theirs == []


@pytest.mark.usefixtures("installed")
def test_queries_are_answered_without_nvcc(theirs):
    assert kvcache.can_use_store_cache(k_row_bytes=256, v_row_bytes=256, num_threads=64) is True
    assert diffusion.can_use_fused_inplace_qknorm_rope(64, 32, True, torch.bfloat16) is True
    assert norm.can_use_fused_inplace_qknorm(64, torch.bfloat16) is True
    assert field_copy.small_field_copy_available() is True
    assert theirs == []


@pytest.mark.usefixtures("installed")
def test_the_rope_query_gives_sglangs_answers(monkeypatch):
    name = "can_use_fused_inplace_qknorm_rope"
    monkeypatch.setattr(kjit._ops, "can_use_fused_inplace_qknorm_rope", lambda head, dim, *_: 0 < dim <= head)
    for head_dim in (32, 64, 96, 128, 256, 512):
        for layout in [(head_dim, dim, neox, torch.bfloat16) for dim in range(0, 70, 2) for neox in (False, True)]:
            assert current(name)(*layout) == original(name)(*layout)


@pytest.mark.usefixtures("installed")
@pytest.mark.parametrize(
    ("options", "limit", "reserved"),
    [({}, 0, 0), ({"reserved_skip_index": -1, "size_limit": 5}, 5, -1), ({"size_limit": -1, "num_split": 8}, 0, 0)],
)
def test_store_cache_keeps_sglangs_defaults(options, limit, reserved, driver, monkeypatch):
    seen = spy_on("store_cache", monkeypatch)
    call("store_cache", **options)
    assert (seen[0]["size_limit"], seen[0]["reserved_skip_index"], len(driver.launches)) == (limit, reserved, 1)


@pytest.mark.usefixtures("installed")
def test_results_have_sglangs_shapes_and_dtypes():
    assert call("argmax", out=None).dtype == torch.int32
    assert call("argmax", out=None, index_dtype=torch.int64).dtype == torch.int64
    assert call("clamp_position_cuda", seq_lens=Tensor(3, dtype="int32")).dtype == torch.int32
    assert activation.gelu_and_mul(Tensor(2, 3, 256)).shape == (2, 3, 128)


@pytest.mark.usefixtures("installed")
def test_overlapping_fields_are_left_to_the_caller_with_no_build(driver, theirs):
    fields = [0x1000, 0x2000, 1, 8, 8, 8, 2, 0x2010, 0x3000, 1, 8, 8, 8, 2]
    assert call("small_field_copy", desc=torch.tensor(fields)) is False
    assert (driver.launches, theirs) == ([], [])


@pytest.mark.usefixtures("installed")
def test_without_page_tables_the_output_gets_positions(driver, monkeypatch):
    seen = spy_on("topk_select", monkeypatch)
    out = Tensor(3, 512, dtype="int32")
    call("topk_transform_paged_v2", page_tables=None, out_page_indices=out, out_raw_indices=None, page_size=1)
    assert seen[0]["out_indices"] is out
    assert seen[0]["page_tables"] is seen[0]["out_offsets"] is None
    assert len(driver.launches) == 1


@pytest.mark.usefixtures("installed")
def test_topk_releases_its_dependents_at_entry_only_when_told_to(monkeypatch):
    seen = spy_on("topk_transform_512_v2", monkeypatch)
    call("topk_transform_paged")
    call("topk_transform_paged_v2")
    call("topk_transform_paged_v2", trigger_at_entry=True)
    assert [given["trigger_at_exit"] for given in seen] == [True, True, False]


@pytest.mark.usefixtures("installed")
@pytest.mark.parametrize(
    ("name", "changes", "reason"),
    [
        ("store_cache", {"size_limit": 10}, "size_limit"),
        ("store_kv_index", {"k_cache": Tensor(9, 128, dtype="uint8")}, "converts"),
        ("fused_inplace_qknorm", {"q_weight": Tensor(64, dtype="fp32")}, "q_weight"),
        ("apply_rope_inplace", {"q": Tensor(3, 4, 64, dtype="fp16")}, "fp16"),
        ("apply_rope_inplace", {"rope_dim": 32}, "rope_dim"),
        ("run_activation", {"expert_ids": Tensor(2, dtype="int32")}, "expert_ids"),
        ("run_activation", {"input": Tensor(3, 256, dtype="fp32"), "out": Tensor(3, 128, dtype="fp32")}, "fp32"),
        ("fused_inplace_qknorm_rope", {"cache_has_full_width": True}, "cache_has_full_width"),
        ("topk_transform_paged", {"scores": Tensor(3, 1024, dtype="int32")}, "scores"),
        ("plan_topk_v2", {"out": Tensor(4, 2, dtype="int32")}, "k-pool"),
    ],
)
def test_what_kjit_lacks_goes_to_sglang_and_is_reported_once(name, changes, reason, driver, theirs, caplog):
    with caplog.at_level(logging.WARNING, "kjit"):
        call(name, **changes)
        call(name, **changes)
    assert (len(driver.launches), theirs.count("build")) == (0, 2)
    assert reason in kjit.sglang.status()[name].detail
    assert len(caplog.records) == 1


@pytest.mark.usefixtures("installed")
@pytest.mark.parametrize("fault", [kjit.ToolchainError, kjit.CompileError, kjit.DriverError, kjit.IoError])
@pytest.mark.parametrize("name", OPS)
def test_after_a_fault_of_kjits_sglang_serves_the_call(name, fault, theirs, monkeypatch):
    def fail(*_, **__):
        raise fault("out of order")

    monkeypatch.setattr(kjit._ops, OPS[name], fail)
    call(name)
    assert theirs[-1] != "build" in theirs
    assert kjit.sglang.status()[name].handed_back == {"out of order": 1}


BROKEN = """
    import pytest, torch, kjit.sglang
    from sglang_rig import diffusion, field_copy, kvcache, norm

    built = []
    for module in (diffusion, field_copy, kvcache, norm):
        module.load_jit = lambda name, *_, **__: built.append(name)
        module.is_arch_support_pdl = lambda: True
    torch.version.cuda = "13.0"
    field_copy._CUDA_BUILD = True
    kjit.sglang.install()
    layout = 64, 64, False, torch.half
    queries = {
        "can_use_store_cache": lambda: kvcache.can_use_store_cache(2048, 2048),
        "can_use_fused_inplace_qknorm": lambda: norm.can_use_fused_inplace_qknorm(128, torch.bfloat16),
        "small_field_copy_available": lambda: field_copy.small_field_copy_available(),
        "can_use_fused_inplace_qknorm_rope": lambda: diffusion.can_use_fused_inplace_qknorm_rope(*layout),
    }
"""


@pytest.mark.usefixtures("driver")
def test_with_no_nvrtc_queries_get_sglangs_yes_and_status_says_why(run_python):
    checks = """
    for name, query in queries.items():
        assert query() is True
        assert "nvrtc" in kjit.sglang.status()[name].detail.lower(), kjit.sglang.status()[name]
    assert built == ["kvcache", "qknorm", "small_field_copy", "qknorm_rope"]
    """
    run_python(BROKEN + checks, KJIT_NVRTC_LIBRARY="/no/such/libnvrtc.so")


@pytest.mark.usefixtures("driver")
def test_with_compiling_off_a_miss_is_raised_and_nvcc_does_not_step_in(run_python):
    checks = """
    from sglang_calls import call
    for attempt in [*queries.values(), lambda: call("store_cache"), lambda: call("fused_inplace_qknorm")]:
        with pytest.raises(kjit.NotCachedError, match="kjit prewarm"):
            attempt()
    assert built == []
    """
    run_python(BROKEN + checks, KJIT_NO_COMPILE="1")


@pytest.mark.usefixtures("installed")
@pytest.mark.parametrize("option", ["pack_kv", "cache_has_full_width"])
def test_a_query_about_sglangs_other_kernels_goes_to_sglang(option, theirs):
    assert diffusion.can_use_fused_inplace_qknorm_rope(256, 8, False, torch.float16, **{option: True})
    assert theirs == ["build"]


@pytest.mark.usefixtures("installed")
def test_heads_that_sglang_sums_across_warps_stay_with_it(driver, theirs):
    assert norm.can_use_fused_inplace_qknorm(512, torch.bfloat16)
    norm.fused_inplace_qknorm(Tensor(3, 4, 512), Tensor(3, 2, 512), Tensor(512), Tensor(512))
    assert (driver.launches, theirs[-1][0]) == ([], "qknorm")
    assert list(kjit.sglang.status()["fused_inplace_qknorm"].handed_back) == ["head_dim is 512"]


@pytest.mark.parametrize("name", sorted(OPS.keys() - {"fused_inplace_qknorm", "topk_transform_paged_v2"}))
def test_an_unknown_argument_reaches_the_original(name, driver):
    setattr(*TARGETS[name], lambda **kwargs: kwargs["from_a_later_release"])
    kjit.sglang.install()
    assert call(name, from_a_later_release=7) == 7
    assert driver.launches == []


@pytest.mark.usefixtures("installed")
def test_sglangs_topk_is_never_given_kjits_plan(theirs):
    given = arguments("topk_transform_paged_v2") | {"scores": Tensor(3, 1024, dtype="int32")}
    topk.topk_transform_paged_v2(
        *(given[name] for name in list(inspect.signature(topk.topk_transform_paged_v2).parameters)[:7])
    )
    (_, (lengths, written, _)), (_, selected) = [event for event in theirs if event != "build"]
    assert lengths is given["seq_lens"]
    assert selected[5].source is written
    assert selected[6] is given["out_raw_indices"]


def traced(step, names):
    from torch._dynamo.testing import AotEagerAndRecordGraphs

    def make(*shape, dtype):
        return torch.empty(shape, dtype=DTYPES[dtype], device="meta")

    backend = AotEagerAndRecordGraphs()
    torch.compile(step, fullgraph=True, backend=backend)({name: arguments(name, make) for name in names})
    (graph,) = backend.fw_graphs
    return graph.code


@pytest.mark.usefixtures("installed")
def test_hooked_functions_trace_as_one_graph():
    def step(made):
        if kvcache.can_use_store_cache(256, 256):
            kvcache.store_cache(**made["store_cache"])
        if diffusion.can_use_fused_inplace_qknorm_rope(64, 32, True, torch.bfloat16):
            diffusion.fused_inplace_qknorm_rope(**made["fused_inplace_qknorm_rope"], cache_has_full_width=True)
        rope.apply_rope_inplace(**made["apply_rope_inplace"])
        rope.apply_rope_inplace_with_kvcache(**made["apply_rope_inplace_with_kvcache"])
        return activation.silu_and_mul(made["run_activation"]["input"])

    code = traced(step, OPS)
    for op in ("store_cache", "rope", "qknorm_rope_store", "act_and_mul"):
        assert f"torch.ops.kjit.{op}." in code
    assert "torch.ops.sglang.fused_inplace_qknorm_rope" in code


@pytest.mark.usefixtures("installed")
def test_what_kjit_would_refuse_is_traced_as_sglangs_op():
    code = traced(lambda made: activation.silu_and_mul(made["run_activation"]["input"].float()), ["run_activation"])
    assert "torch.ops.sglang._run_activation_inplace" in code
    assert "torch.ops.kjit" not in code


@pytest.mark.usefixtures("driver")
def test_with_compiling_off_a_traced_miss_stays_kjits_to_raise(run_python):
    checks = """
    from sglang_rig import activation, clamp, kv_index, rope, sampling, topk
    from test_sglang_calls import OPS, traced

    def step(made):
        if kvcache.can_use_store_cache(256, 256):
            kvcache.store_cache(**made["store_cache"])
        kv_index.store_kv_index(**made["store_kv_index"])
        diffusion.fused_inplace_qknorm_rope(**made["fused_inplace_qknorm_rope"])
        rope.apply_rope_inplace(**made["apply_rope_inplace"])
        rope.apply_rope_inplace_with_kvcache(**made["apply_rope_inplace_with_kvcache"])
        topk.topk_transform_paged(**made["topk_transform_paged"])
        x = made["run_activation"]["input"]
        picks = sampling.argmax(**made["argmax"]), clamp.clamp_position_cuda(**made["clamp_position_cuda"])
        return picks, activation.silu_and_mul(x), activation.silu_and_mul(x.float())

    code = traced(step, OPS)
    ours = "store_cache store_kv_index qknorm_rope rope qknorm_rope_store topk_v2 act_and_mul argmax clamp_position"
    assert [op for op in ours.split() if f"torch.ops.kjit.{op}." not in code] == []
    assert code.count("torch.ops.sglang.") == 1  # for fp32, which is a refusal and no miss
    assert (built, kjit.stats()["compiles"]) == ([], 0)
    """
    run_python(BROKEN + checks, KJIT_NO_COMPILE="1")


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"return_value": True}, "return_value"),
        ({"indices_type": torch.int64}, "indices_type"),
        ({"idx_oob_fill_value": 0}, "idx_oob_fill_value"),
        ({"topk": 256}, "output_idx"),
    ],
)
def test_an_option_of_deep_select_that_kjit_lacks_goes_to_it(changes, reason, driver):
    setattr(*TARGETS["deep_select_topk"], lambda **_: "theirs")
    kjit.sglang.install()
    assert (call("deep_select_topk", **changes), driver.launches) == ("theirs", [])
    assert reason in kjit.sglang.status()["deep_select_topk"].detail
