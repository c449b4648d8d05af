"""The SGLang plugin without a GPU: how it is found and installed, and what it reports."""

import ast
import importlib
import inspect
import logging
import re
import sys
from pathlib import Path
from types import ModuleType, SimpleNamespace

import pytest
from sglang_rig import ROOT, TARGETS, HookRegistry, current, kv_index, kvcache, ninja, topk

torch = pytest.importorskip("torch")

import sglang.srt.plugins as plugins
from sglang.srt.plugins.hook_registry import HookType
from sglang_calls import arguments, call, installed, theirs_fixture  # noqa: F401

import kjit.sglang
from kjit.sglang import _known_code, _table

SITE = Path(sys.modules["sglang"].__path__[0])


def active():
    return {name for name, found in kjit.sglang.status().items() if found.active}


@pytest.fixture
def entry_points(tmp_path, monkeypatch):
    """The metadata that pip would write from pyproject.toml."""
    groups = pytest.importorskip("tomllib").loads((ROOT / "pyproject.toml").read_text())["project"]["entry-points"]
    info = tmp_path / "kjit-0.dist-info"
    info.mkdir()
    (info / "METADATA").write_text("Name: kjit\nVersion: 0\n")
    (info / "entry_points.txt").write_text("".join(f"[{group}]\nkjit = {e['kjit']}\n" for group, e in groups.items()))
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(plugins, "_plugins_loaded", False)
    monkeypatch.delenv("SGLANG_PLUGINS", raising=False)


@pytest.mark.usefixtures("entry_points")
def test_sglang_finds_the_plugin_by_itself():
    assert not active()
    plugins.load_plugins()
    assert active() == set(kjit.sglang.status()) == set(TARGETS)


@pytest.mark.usefixtures("entry_points")
def test_sglangs_allow_list_turns_the_plugin_off(monkeypatch):
    monkeypatch.setenv("SGLANG_PLUGINS", "other")
    plugins.load_plugins()
    assert not active()
    assert "not loaded" in kjit.sglang.status()["store_cache"].detail


@pytest.mark.usefixtures("entry_points")
def test_a_diffusion_worker_finds_the_plugin_too(monkeypatch):
    for name in ("multimodal_gen", "multimodal_gen.runtime", "multimodal_gen.runtime.platforms"):
        package = ModuleType(f"sglang.{name}")
        package.__path__ = [f"{SITE}/{name.replace('.', '/')}"]
        monkeypatch.setitem(sys.modules, package.__name__, package)
    vars(package).update(PLATFORM_PLUGINS_GROUP="sglang.multimodal_gen.platforms", get_selected_platform_dist=str)
    importlib.import_module(f"{package.__name__}.plugins").apply_plugin_hooks()
    assert active() == {"fused_inplace_qknorm_rope", "can_use_fused_inplace_qknorm_rope"}


def test_importing_the_plugin_imports_neither_sglang_nor_pytorch(run_python):
    run_python("import sys, kjit.sglang; assert not {'sglang', 'torch'} & set(sys.modules)")


def test_the_hooks_have_sglangs_arguments_and_defaults():
    def plain(function):
        named = [p for p in inspect.signature(function).parameters.values() if p.name not in ("more", "unknown")]
        return [(p.name, p.kind, p.default) for p in named]

    ours = {hook.name: hook.call for hook in _table.KERNELS}
    for name in TARGETS.keys() - {"fused_inplace_qknorm"}:  # which is hooked at its compiled module
        assert plain(ours[name]) == plain(current(name)), name


def source_of(name):
    """Read from SGLang's file, since importing it takes the whole server."""
    module, _, path = name.partition(":")
    text = (SITE / f"{module.replace('.', '/')}.py").read_text()
    node = ast.parse(text)
    for part in path.split("."):
        node = next(child for child in node.body if getattr(child, "name", None) == part)
    first = min(part.lineno for part in (node, *node.decorator_list))
    return "".join(text.splitlines(keepends=True)[first - 1 : node.end_lineno])


def test_the_known_code_is_this_releases():
    assert {name: _known_code.digest(source_of(name)) for name in _known_code.DIGESTS} == _known_code.DIGESTS


def test_the_scheduler_has_the_methods_that_start_up_hooks():
    for hook in _table.START_UP:
        assert "(self)" in source_of(f"{hook.module.removeprefix('sglang.')}:{hook.attribute}")


def test_a_module_that_imported_the_function_earlier_gets_the_hook(driver, monkeypatch):
    pool = ModuleType("pool")
    exec("from sglang.kernels.ops.kvcache.kvcache import store_cache as store", vars(pool))
    monkeypatch.setitem(sys.modules, "pool", pool)
    kjit.sglang.install()
    pool.store(**arguments("store_cache"))
    assert len(driver.launches) == 1


def test_qknorm_is_reached_through_a_reference_that_the_registry_cannot_rebind(driver):
    kept = [current("fused_inplace_qknorm")]  # as by SGLang's custom op
    kjit.sglang.install()
    kept[0](**arguments("fused_inplace_qknorm"))
    assert len(driver.launches) == 1


def test_rocm_keeps_sglangs_functions(monkeypatch):
    monkeypatch.setattr(torch, "version", SimpleNamespace(cuda=None, hip="7.0"))
    before = [getattr(*target) for target in TARGETS.values()]
    assert set(kjit.sglang.install().values()) == {(False, "this PyTorch is not built for CUDA")}
    assert [getattr(*target) for target in TARGETS.values()] == before


def test_installing_twice_hooks_once():
    original = kvcache.store_cache
    kjit.sglang.install()
    kjit.sglang.install()
    assert kvcache.store_cache.__wrapped__ is original


def test_a_malformed_switch_is_an_error(monkeypatch):
    monkeypatch.setenv("KJIT_SGLANG_FAST", "yes")
    with pytest.raises(kjit.InvalidArgumentError, match="KJIT_SGLANG_FAST is 'yes', expected 0 or 1"):
        kjit.sglang.install()


def test_status_names_a_hook_that_failed_and_the_rest_still_apply():
    del topk.plan_topk_v2
    assert "has no plan_topk_v2" in kjit.sglang.install()["plan_topk_v2"].detail
    assert active() == set(TARGETS) - {"plan_topk_v2"}


def test_status_sees_through_another_plugins_hook_and_is_not_fooled_by_one():
    HookRegistry.register(f"{kvcache.__name__}.store_cache", print, HookType.BEFORE)
    HookRegistry.apply_hooks()
    kjit.sglang.register()
    HookRegistry.register(f"{kv_index.__name__}.store_kv_index", print, HookType.BEFORE)
    HookRegistry.apply_hooks()
    assert active() == set(TARGETS) - {"store_cache"}


@pytest.mark.usefixtures("installed")
def test_status_counts_calls_and_still_unpacks_as_a_pair():
    for limit in (0, 0, 0, 10, 10):
        call("store_cache", size_limit=limit)
    found = kjit.sglang.status()["store_cache"]
    is_active, detail = found
    assert is_active
    assert "size_limit" in detail
    assert (found.served, found.handed_back) == (3, {detail: 2})


@pytest.mark.usefixtures("installed")
def test_reasons_do_not_pile_up():
    for limit in range(10, 110):
        call("store_cache", size_limit=limit)
    handed_back = kjit.sglang.status()["store_cache"].handed_back
    assert len(handed_back) < 10
    assert sum(handed_back.values()) == 100


def test_one_line_tells_what_start_up_did_and_a_later_build_is_a_warning(driver, monkeypatch, caplog):
    class Scheduler:
        def init_all_cuda_graphs(self): ...

        def get_init_info(self):
            return "ready"

    module = ModuleType("sglang.srt.managers.scheduler")
    module.Scheduler = Scheduler
    monkeypatch.setitem(sys.modules, module.__name__, module)
    monkeypatch.setitem(sys.modules, "sglang.srt.managers", ModuleType("sglang.srt.managers"))
    ninja.build = lambda **_: "library"
    kjit.sglang.install()
    call("argmax")
    call("plan_topk_v2", out=arguments("topk_transform_paged_v2")["metadata"])
    assert ninja.build(spec=SimpleNamespace(module_args=("moe_align", "128"))) == "library"
    caplog.clear()
    with caplog.at_level(logging.INFO, "kjit"):
        assert Scheduler().get_init_info() == "ready"
        ninja.build(spec=SimpleNamespace(module_args=("late",)))
    ready, late = (re.sub(r"[\d.]+ s\b", "T s", message) for message in caplog.messages)
    assert ready == (
        "kjit: Calls served by kjit: argmax 1. Handed back to SGLang: plan_topk_v2 1 (out is given, as for the k-pool "
        "top-k). Not hooked: none. SGLang's nvcc builds: moe_align 128 (T s)."
    )
    assert late == "SGLang built late with nvcc while serving, in T s"
    assert [build.module for build in kjit.sglang.status().nvcc_builds] == ["moe_align 128", "late"]
