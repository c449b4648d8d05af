"""Loads the kernel wrappers of SGLang 1.0 without the server around them.

The wrappers, the JIT loader and `register_custom_op` are SGLang's own, so a call costs what it
costs in a server. Two things are replaced: `__init__` files that import the whole server are
not run, and the modules that detect the platform are stand-ins that say CUDA.
"""

import importlib
import importlib.util
import sys
from collections.abc import Callable
from pathlib import Path
from types import ModuleType, SimpleNamespace
from typing import Any

Functions = dict[str, Callable[..., Any]]

_OPS = "sglang.kernels.ops"
_TOPK = f"{_OPS}.attention.dsv4.topk"

_BARE_PACKAGES = (
    "sglang",
    "sglang.srt",
    "sglang.srt.utils",
    "sglang.kernels",
    _OPS,
    f"{_OPS}.attention",
    f"{_OPS}.attention.dsv4",
    f"{_OPS}.diffusion",
    f"{_OPS}.diffusion.rope",
    f"{_OPS}.kvcache",
)


def _no() -> bool:
    return False


_STAND_INS: dict[str, dict[str, object]] = {
    "sglang.srt.platforms": {"current_platform": SimpleNamespace(is_out_of_tree=_no)},
    "sglang.srt.utils": {"is_xpu": _no},
    "sglang.srt.utils.common": {"is_mlu": _no},
    "sglang.srt.utils.device": {
        "is_cuda": lambda: True,
        "is_musa": _no,
        "is_npu": _no,
        "is_xpu": _no,
    },
}


def _install_stand_ins() -> None:
    if "sglang" in sys.modules:
        return
    spec = importlib.util.find_spec("sglang")
    if spec is None or not spec.submodule_search_locations:
        raise ModuleNotFoundError("No module named 'sglang'")
    site = Path(spec.submodule_search_locations[0]).parent
    for name in _BARE_PACKAGES:
        sys.modules[name] = package = ModuleType(name)
        package.__path__ = [str(site.joinpath(*name.split(".")))]
    for name, members in _STAND_INS.items():
        vars(sys.modules.setdefault(name, ModuleType(name))).update(members)


def _import(name: str) -> ModuleType:
    _install_stand_ins()
    # SGLang imports this at its first build or load, which the benchmark times.
    importlib.import_module("tvm_ffi")
    return importlib.import_module(name)


def _topk_v2(module: ModuleType) -> Functions:
    return {
        "plan_topk_v2": module.plan_topk_v2,
        "topk_transform_512_v2": module.topk_transform_paged_v2,
    }


def default_functions() -> Functions:
    """SGLang's public functions, under the names that kjit gives them."""
    kvcache = _import(f"{_OPS}.kvcache.kvcache")
    kv_index = _import(f"{_OPS}.kvcache.minimax_store_kv_index")
    rope = _import(f"{_OPS}.diffusion.rope.qknorm_rope_jit")
    topk = _import(_TOPK)
    return {
        "store_cache": kvcache.store_cache,
        "store_kv_index": kv_index.store_kv_index,
        "fused_inplace_qknorm_rope": rope.fused_inplace_qknorm_rope,
        "can_use_fused_inplace_qknorm_rope": rope.can_use_fused_inplace_qknorm_rope,
        "topk_transform_512": topk.topk_transform_paged,
        **_topk_v2(topk),
    }


def fast_functions() -> Functions:
    """Top-k v2 as with SGLANG_TOPK_V2_MODE=0, which gives up exactness for speed.

    The variable holds for a whole process, so this is a second copy of the wrapper module with
    its own view of it.
    """
    spec = _import(_TOPK).__spec__
    if spec is None or spec.loader is None:
        raise ImportError(f"{_TOPK} can't be loaded a second time")
    topk = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(topk)
    vars(topk)["envs"] = SimpleNamespace(SGLANG_TOPK_V2_MODE=SimpleNamespace(get=lambda: 0))
    return _topk_v2(topk)
