"""Loads the kernel wrappers of SGLang 1.0.1 or 0.5.17 without the server around them.

The wrappers, the JIT loader and `register_custom_op` are SGLang's own, so a call costs what it
costs in a server. Two things are replaced: `__init__` files that import the whole server are
not run, and the heavy modules that the wrappers take a helper or two from are stand-ins.
"""

import importlib
import importlib.util
import sys
from collections.abc import Callable
from functools import cache
from pathlib import Path
from types import ModuleType, SimpleNamespace
from typing import Any

Functions = dict[str, Callable[..., Any]]

_OPS = "sglang.kernels.ops"
_TOPK = f"{_OPS}.attention.dsv4.topk"

_BARE_PACKAGES = (
    "sglang",
    "sglang.srt",
    "sglang.srt.debug_utils",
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


@cache
def _operators() -> Any:
    import torch

    return torch.library.Library("sglang", "FRAGMENT")


def _register_operator(
    op_name: str, op_func: Callable[..., Any], mutates_args: list[str], fake_impl: Callable[..., Any]
) -> None:
    """As 0.5.17 does it, so that every call goes through PyTorch's dispatcher. Nothing here is traced."""
    import torch

    _operators().define(op_name + torch.library.infer_schema(op_func, mutates_args=mutates_args))
    _operators().impl(op_name, op_func, "CUDA")


_STAND_INS: dict[str, dict[str, object]] = {
    "sglang.srt.platforms": {"current_platform": SimpleNamespace(is_out_of_tree=_no)},
    "sglang.srt.utils": {"is_xpu": _no},
    "sglang.srt.utils.common": {"is_mlu": _no, "direct_register_custom_op": _register_operator},
    "sglang.srt.utils.device": {
        "is_cuda": lambda: True,
        "is_musa": _no,
        "is_npu": _no,
        "is_xpu": _no,
    },
    "sglang.utils": {"is_in_ci": _no},
}


def install_stand_ins() -> None:
    """After this the wrappers can be imported by name."""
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
    install_stand_ins()
    # SGLang imports this at its first build or load, which the benchmark times.
    importlib.import_module("tvm_ffi")
    return importlib.import_module(name)


def _is_1_0() -> bool:
    """1.0 renamed the top-k functions, moved RoPE's file, and has two modes of top-k v2."""
    return hasattr(_import(_TOPK), "topk_transform_paged")


def _topk_v2(module: ModuleType) -> Functions:
    return {
        "plan_topk_v2": module.plan_topk_v2,
        "topk_transform_512_v2": module.topk_transform_paged_v2 if _is_1_0() else module.topk_transform_512_v2,
    }


def default_functions() -> Functions:
    """SGLang's public functions, under the names that kjit gives them."""
    kvcache = _import(f"{_OPS}.kvcache.kvcache")
    kv_index = _import(f"{_OPS}.kvcache.minimax_store_kv_index")
    rope = _import(f"{_OPS}.diffusion.rope.qknorm_rope_jit" if _is_1_0() else f"{_OPS}.diffusion.qknorm_rope")
    topk = _import(_TOPK)
    return {
        "store_cache": kvcache.store_cache,
        "store_kv_index": kv_index.store_kv_index,
        "fused_inplace_qknorm_rope": rope.fused_inplace_qknorm_rope,
        "can_use_fused_inplace_qknorm_rope": rope.can_use_fused_inplace_qknorm_rope,
        "topk_transform_512": topk.topk_transform_paged if _is_1_0() else topk.topk_transform_512,
        **_topk_v2(topk),
    }


def fast_functions() -> Functions:
    """Top-k v2 as with SGLANG_TOPK_V2_MODE=0, which gives up exactness for speed.

    The variable holds for a whole process, so this is a second copy of the wrapper module with
    its own view of it.
    """
    if not _is_1_0():
        raise ImportError("this release of SGLang has one mode of top-k")
    spec = _import(_TOPK).__spec__
    if spec is None or spec.loader is None:
        raise ImportError(f"{_TOPK} can't be loaded a second time")
    topk = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(topk)
    vars(topk)["envs"] = SimpleNamespace(SGLANG_TOPK_V2_MODE=SimpleNamespace(get=lambda: 0))
    return _topk_v2(topk)
