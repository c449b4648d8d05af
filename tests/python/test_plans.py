"""Prewarming and preloading from a model's config and from a manifest."""

import json

import pytest

import kjit

LLAMA = {"model_type": "llama", "head_dim": 64, "num_key_value_heads": 4, "dtype": "float16", "cap": float("inf")}


@pytest.fixture
def model(tmp_path):
    (tmp_path / "config.json").write_text(json.dumps(LLAMA))
    return tmp_path


def texts(plan):
    return [repr(spec).removeprefix("<kjit.Specialization ").removesuffix(">") for spec in plan]


def test_a_model_gives_its_specs_and_their_fields(model):
    plan = kjit.plan_model(model, tp=2, dtype="auto", kv_dtype="torch.float8_e4m3fn")
    origins = dict(zip(texts(plan), plan.origins, strict=True))
    assert [text for text in origins if text.startswith("store_cache")] == ["store_cache row_bytes=128"]
    assert "qknorm_rope_store head_dim=64 dtype=fp16 kv_dtype=fp8_e4m3 norm=none" in origins
    assert origins["store_cache row_bytes=128"] == "num_key_value_heads=4 / --tp 2, head_dim=64, --kv-dtype fp8_e4m3"


def test_each_option_reaches_its_own_field(model):
    plan = kjit.plan_model(
        model, dtype="bf16", head_dim=32, kv_heads=3, rope_dim=16, index_dim=40, norm="gemma", neox=False
    )
    assert set(texts(plan)) >= {
        "store_cache row_bytes=192",
        "qknorm_rope_store head_dim=32 rope_dim=16 is_neox=false norm=gemma",
        "store_kv_index head_bytes=80",
    }


def test_bad_input_is_refused_with_the_cause(model):
    assert "head_dim=100 is not a multiple of 8" in " ".join(kjit.plan_model(model, head_dim=100).notes)
    with pytest.raises(kjit.InvalidArgumentError, match="--tp 3"):
        kjit.plan_model(model, tp=3)
    with pytest.raises(TypeError):
        kjit.plan_model(model, neox="false")
    with pytest.raises(kjit.InvalidArgumentError, match=r"config\.json:1: "):
        kjit.plan_manifest(model / "config.json")


@pytest.mark.usefixtures("driver")
def test_a_prewarmed_model_preloads_without_compiling(run_python, model):
    run_python(f"import kjit; kjit.prewarm(kjit.plan_model({str(model)!r}), arch=90)")
    script = (
        f"import kjit; kjit.preload(kjit.plan_model({str(model)!r}), device=1); print(kjit.stats()['memory_entries'])"
    )
    assert run_python(script, KJIT_NO_COMPILE="1").stdout == f"{len(kjit.plan_model(model))}\n"


def test_a_recorded_template_is_replayed_after_its_plan_is_gone(run_python, tmp_path):
    use = """
        import kjit
        source = "template <int> __global__ void k() {}"
        k = kjit.load_jit("k", source=source, entries=["k<{n}>"], params=[kjit.integer("n"), kjit.pdl()])
        print(k(n=3).refusal(%d))
    """
    manifest = str(tmp_path / "run.manifest")
    run_python(use % 80, KJIT_RECORD=manifest)
    run_python(f"import kjit; specs = list(kjit.plan_manifest({manifest!r})); kjit.prewarm(specs, arch=90)")
    assert run_python(use % 90, KJIT_NO_COMPILE="1").stdout == "None\n"
