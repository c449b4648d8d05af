"""The SGLang drop-in without a GPU: who serves a call, and what reaches kjit's kernels."""

import ctypes as c
import importlib
import inspect
import logging
import sys
from types import ModuleType, SimpleNamespace

import pytest
from calls import calls
from sglang_rig import ORIGINALS, OWNERS, ROOT, HookRegistry, kv_index, kvcache, rope, topk, undoing_hooks
from stand_in import ExchangeArray, struct

torch = pytest.importorskip("torch")

import sglang.srt.plugins as plugins
from sglang.srt.plugins.hook_registry import HookType

import kjit.sglang

DTYPES = vars(torch) | {"bf16": torch.bfloat16, "fp16": torch.float16, "fp32": torch.float32}

# The starts of the kernels' params structs.
List = struct(data=c.c_void_p, stride=c.c_int64, is_wide=c.c_bool)
Matrix = struct(data=c.c_void_p, stride=c.c_int64)
Store = struct(copies=c.c_int64 * 8, indices=List, limit=c.c_int64, reserved=c.c_int64)
Topk = struct(scores=Matrix, tables=Matrix, out=Matrix, raw=Matrix, lengths=List, plan=c.c_void_p, page=c.c_uint32)


class Tensor(ExchangeArray):
    """As much of a PyTorch tensor as the wrappers touch."""

    def __init__(self, *shape, dtype="bf16", **options):
        super().__init__(*shape, dtype=dtype, **options)
        self.shape, self.dtype, self._name, self.source = shape, DTYPES[dtype], dtype, None

    def size(self, dim):
        return self.shape[dim]

    def numel(self):
        return torch.Size(self.shape).numel()

    def element_size(self):
        return self.dtype.itemsize

    def new_empty(self, *shape, dtype=None):
        shape = shape[0] if isinstance(shape[0], tuple) else shape
        return Tensor(*shape, dtype=self._name if dtype is None else str(dtype).removeprefix("torch."))

    def clone(self):
        copy = self.new_empty(self.shape)
        copy.source = self
        return copy


def arguments(name):
    """A valid call in SGLang's names."""
    ours = {"topk_transform_paged": "topk_transform_512", "topk_transform_paged_v2": "topk_transform_512_v2"}
    return {key: value for key, value in calls(Tensor)[ours.get(name, name)].items() if key != "out"}


def call(name, **changes):
    return getattr(OWNERS[name], name)(**arguments(name) | changes)


def active():
    return {name for name, found in kjit.sglang.status().items() if found.active}


@pytest.fixture(autouse=True)
def theirs(monkeypatch):
    """Stands where SGLang would run nvcc. It lists "build" for each module asked for, and each launch."""
    events = []

    class Module:
        def __init__(self, *_, **__):
            events.append("build")

        def __getattr__(self, name):
            return lambda *args: events.append((name, args))

    for module, loader in [
        (kvcache, "_jit_kvcache_module"),
        (kv_index, "_jit_module"),
        (rope, "_jit_qknorm_rope_module"),
        (topk, "_jit_topk_v1_module"),
        (topk, "_jit_topk_v2_module"),
    ]:
        monkeypatch.setattr(module, loader, Module)
    monkeypatch.setattr(torch.version, "cuda", "13.0")
    with undoing_hooks(), torch.no_grad():
        yield events


@pytest.fixture
def installed(driver):
    kjit.sglang.install()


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
    assert active() == set(OWNERS)


@pytest.mark.usefixtures("entry_points")
def test_sglangs_allow_list_turns_the_plugin_off(monkeypatch):
    monkeypatch.setenv("SGLANG_PLUGINS", "other")
    plugins.load_plugins()
    assert not active()
    assert "not loaded" in kjit.sglang.status()["store_cache"].detail


@pytest.mark.usefixtures("entry_points")
def test_a_diffusion_worker_finds_the_plugin_too(monkeypatch):
    site = sys.modules["sglang"].__path__[0]
    for name in ("multimodal_gen", "multimodal_gen.runtime", "multimodal_gen.runtime.platforms"):
        package = ModuleType(f"sglang.{name}")
        package.__path__ = [f"{site}/{name.replace('.', '/')}"]
        monkeypatch.setitem(sys.modules, package.__name__, package)
    vars(package).update(PLATFORM_PLUGINS_GROUP="sglang.multimodal_gen.platforms", get_selected_platform_dist=str)
    importlib.import_module(f"{package.__name__}.plugins").apply_plugin_hooks()
    assert active() == {"fused_inplace_qknorm_rope", "can_use_fused_inplace_qknorm_rope"}


def test_importing_the_drop_in_imports_neither_sglang_nor_pytorch(run_python):
    run_python("import sys, kjit.sglang; assert not {'sglang', 'torch'} & set(sys.modules)")


def test_the_hooks_have_sglangs_arguments_and_defaults():
    def plain(function):
        named = [p for p in inspect.signature(function).parameters.values() if p.name not in ("more", "unknown")]
        return [(p.name, p.kind, torch.float32 if p.default == "fp32" else p.default) for p in named]

    for name, original in ORIGINALS.items():
        assert plain(getattr(kjit.sglang._calls, name)) == plain(original), name


@pytest.mark.usefixtures("installed")
@pytest.mark.parametrize("name", [name for name in OWNERS if not name.startswith("can_use")])
def test_a_call_launches_kjits_kernel_and_builds_nothing_of_sglangs(name, driver, theirs):
    call(name)
    (launch,) = driver.launches
    stem = {"fused_inplace_qknorm_rope": "qknorm_rope", "plan_topk_v2": "topk_plan"}.get(
        name, name.split("_transform")[0]
    )
    assert stem.encode() in launch.symbol
    assert theirs == []


@pytest.mark.usefixtures("installed")
def test_queries_are_answered_without_nvcc(theirs):
    assert kvcache.can_use_store_cache(k_row_bytes=256, v_row_bytes=256, num_threads=64) is True
    assert kvcache.can_use_store_cache(6) is False
    assert rope.can_use_fused_inplace_qknorm_rope(64, 32, True, torch.bfloat16) is True
    assert theirs == []


@pytest.mark.usefixtures("installed")
def test_the_rope_query_says_yes_to_sglangs_layouts_alone(monkeypatch):
    monkeypatch.setattr(kjit._ops, "can_use_fused_inplace_qknorm_rope", lambda head, dim, *_: 0 < dim <= head)
    for head_dim in (32, 64, 96, 128, 256, 512):
        for layout in [(head_dim, dim, neox, torch.bfloat16) for dim in range(0, 70, 2) for neox in (False, True)]:
            assert rope.can_use_fused_inplace_qknorm_rope(*layout) == ORIGINALS["can_use_fused_inplace_qknorm_rope"](
                *layout
            )


@pytest.mark.usefixtures("installed")
@pytest.mark.parametrize(
    ("options", "limit", "reserved"),
    [({}, 9, 0), ({"reserved_skip_index": -1, "size_limit": 5}, 5, -1), ({"size_limit": -1, "num_split": 8}, 9, 0)],
)
def test_store_cache_keeps_sglangs_defaults(options, limit, reserved, driver):
    call("store_cache", **options)
    params = driver.only_arguments(Store)
    assert (params.limit, params.reserved) == (limit, reserved)


@pytest.mark.usefixtures("installed")
def test_without_page_tables_the_output_gets_positions(driver):
    out = Tensor(3, 512, dtype="int32")
    call("topk_transform_paged_v2", page_tables=None, out_page_indices=out, out_raw_indices=None, page_size=1)
    params = driver.only_arguments(Topk)
    assert params.raw.data == out.address != params.out.data
    assert params.page >= 1024


@pytest.mark.usefixtures("installed")
@pytest.mark.parametrize(
    ("name", "changes", "reason"),
    [
        ("store_cache", {"size_limit": 10}, "size_limit"),
        ("store_kv_index", {"k_cache": Tensor(9, 128, dtype="uint8")}, "converts"),
        ("fused_inplace_qknorm_rope", {"cache_has_full_width": True}, "cache_has_full_width"),
        ("fused_inplace_qknorm_rope", {"round_norm_before_rope": True}, "fp32"),
        ("topk_transform_paged", {"scores": Tensor(3, 1024)}, "scores"),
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
@pytest.mark.parametrize("option", ["pack_kv", "cache_has_full_width"])
def test_a_query_about_sglangs_other_kernels_goes_to_sglang(option, theirs):
    assert rope.can_use_fused_inplace_qknorm_rope(256, 8, False, torch.float16, **{option: True})
    assert theirs == ["build"]


@pytest.mark.parametrize("name", ["store_cache", "store_kv_index", "fused_inplace_qknorm_rope", "plan_topk_v2"])
def test_an_unknown_argument_reaches_the_original(name, driver):
    setattr(OWNERS[name], name, lambda **kwargs: kwargs["from_a_later_release"])
    kjit.sglang.install()
    assert call(name, from_a_later_release=7) == 7
    assert driver.launches == []


@pytest.mark.usefixtures("installed")
def test_sglangs_topk_is_never_given_kjits_plan(theirs):
    given = arguments("topk_transform_paged_v2") | {"page_tables": None}
    topk.topk_transform_paged_v2(
        *(given[name] for name in list(inspect.signature(topk.topk_transform_paged_v2).parameters)[:7])
    )
    (_, (lengths, written, _)), (_, selected) = [event for event in theirs if event != "build"]
    assert lengths is given["seq_lens"]
    assert selected[5].source is written
    assert selected[6] is given["out_raw_indices"]


def test_a_module_that_imported_the_function_earlier_gets_the_hook(driver, monkeypatch):
    pool = ModuleType("pool")
    exec("from sglang.kernels.ops.kvcache.kvcache import store_cache as store", vars(pool))
    monkeypatch.setitem(sys.modules, "pool", pool)
    kjit.sglang.install()
    pool.store(**arguments("store_cache"))
    assert len(driver.launches) == 1


def test_rocm_keeps_sglangs_functions(monkeypatch):
    monkeypatch.setattr(torch, "version", SimpleNamespace(cuda=None, hip="7.0"))
    assert set(kjit.sglang.install().values()) == {(False, "this PyTorch is not built for CUDA")}
    assert all(getattr(OWNERS[name], name) is original for name, original in ORIGINALS.items())


def test_installing_twice_hooks_once():
    kjit.sglang.install()
    kjit.sglang.install()
    assert kvcache.store_cache.__wrapped__ is ORIGINALS["store_cache"]


def test_status_names_a_hook_that_failed_and_the_rest_still_apply():
    del topk.plan_topk_v2
    assert "has no plan_topk_v2" in kjit.sglang.install()["plan_topk_v2"].detail
    assert active() == set(OWNERS) - {"plan_topk_v2"}


def test_status_sees_through_another_plugins_hook_and_is_not_fooled_by_one():
    HookRegistry.register(f"{kvcache.__name__}.store_cache", print, HookType.BEFORE)
    HookRegistry.apply_hooks()
    kjit.sglang.register()
    HookRegistry.register(f"{kv_index.__name__}.store_kv_index", print, HookType.BEFORE)
    HookRegistry.apply_hooks()
    assert active() == set(OWNERS) - {"store_cache"}


@pytest.mark.usefixtures("installed")
def test_hooked_functions_trace_as_one_graph():
    from torch._dynamo.testing import AotEagerAndRecordGraphs

    made = calls(lambda *shape, dtype: torch.empty(shape, dtype=DTYPES[dtype], device="meta"))

    def step(made):
        if kvcache.can_use_store_cache(256, 256):
            kvcache.store_cache(**made["store_cache"])
        if rope.can_use_fused_inplace_qknorm_rope(64, 32, True, torch.bfloat16):
            rope.fused_inplace_qknorm_rope(**made["fused_inplace_qknorm_rope"], cache_has_full_width=True)

    backend = AotEagerAndRecordGraphs()
    torch.compile(step, fullgraph=True, backend=backend)(made)
    (graph,) = backend.fw_graphs
    assert "torch.ops.kjit.store_cache" in graph.code
    assert "torch.ops.sglang.fused_inplace_qknorm_rope" in graph.code
