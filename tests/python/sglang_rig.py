"""SGLang's real hook registry and kernel wrappers, loaded as the benchmark does: without the server around them."""

import importlib
import importlib.metadata
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest

RELEASE = "1.0.1"
ROOT = Path(__file__).resolve().parents[2]

try:
    found = importlib.metadata.version("sglang")
except importlib.metadata.PackageNotFoundError:
    found = "none"
if found != RELEASE:
    pytest.skip(f"needs SGLang {RELEASE}, found {found}", allow_module_level=True)
pytest.importorskip("torch")

sys.path.append(str(ROOT / "tools"))
from bench import sglang_loader

sglang_loader.install_stand_ins()
kvcache = importlib.import_module("sglang.kernels.ops.kvcache.kvcache")
kv_index = importlib.import_module("sglang.kernels.ops.kvcache.minimax_store_kv_index")
rope = importlib.import_module("sglang.kernels.ops.diffusion.rope.qknorm_rope_jit")
topk = importlib.import_module("sglang.kernels.ops.attention.dsv4.topk")

from sglang.srt.plugins.hook_registry import HookRegistry

import kjit.sglang

OWNERS = {
    "store_cache": kvcache,
    "can_use_store_cache": kvcache,
    "store_kv_index": kv_index,
    "fused_inplace_qknorm_rope": rope,
    "can_use_fused_inplace_qknorm_rope": rope,
    "topk_transform_paged": topk,
    "plan_topk_v2": topk,
    "topk_transform_paged_v2": topk,
}
# In a dict they are out of reach of the registry, which rebinds every module's names.
ORIGINALS = {name: getattr(module, name) for name, module in OWNERS.items()}


@contextmanager
def undoing_hooks():
    try:
        yield
    finally:
        HookRegistry.reset()
        kjit.sglang._first_refusals.clear()
        for name, module in OWNERS.items():
            setattr(module, name, ORIGINALS[name])
