"""Loads the kernel wrappers of SGLang 1.0.1 without the server around them.

The wrappers, the JIT loader and `register_custom_op` are SGLang's own, so a call costs what it
costs in a server. Two things are replaced: `__init__` files that import the whole server are
not run, and the heavy modules that the wrappers take a helper or two from are stand-ins.
"""

import importlib
import importlib.util
import sys
from functools import cache
from pathlib import Path
from types import ModuleType, SimpleNamespace
from typing import Any

_OPS = "sglang.kernels.ops"

_BARE_PACKAGES = (
    "sglang",
    "sglang.srt",
    "sglang.srt.debug_utils",
    "sglang.srt.utils",
    "sglang.kernels",
    _OPS,
    f"{_OPS}.activation",
    f"{_OPS}.attention",
    f"{_OPS}.attention.dsv4",
    f"{_OPS}.diffusion",
    f"{_OPS}.diffusion.rope",
    f"{_OPS}.kvcache",
    f"{_OPS}.layernorm",
    f"{_OPS}.memory",
    f"{_OPS}.moe",
    f"{_OPS}.quantization",
    f"{_OPS}.sampling",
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


@cache
def wrappers(module: str) -> Any:
    """A module under `sglang.kernels.ops`. Nothing is built yet."""
    install_stand_ins()
    # SGLang imports this at its first build or load, which the benchmark times.
    importlib.import_module("tvm_ffi")
    return importlib.import_module(f"{_OPS}.{module}")
