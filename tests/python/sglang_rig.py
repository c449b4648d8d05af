"""SGLang's real hook registry and kernel wrappers, loaded as the benchmark does: without the server around them."""

import importlib
import importlib.metadata
import inspect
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
OPS = "sglang.kernels.ops"
kvcache = importlib.import_module(f"{OPS}.kvcache.kvcache")
kv_index = importlib.import_module(f"{OPS}.kvcache.minimax_store_kv_index")
norm = importlib.import_module(f"{OPS}.layernorm.norm")
rope = importlib.import_module(f"{OPS}.attention.rope")
diffusion = importlib.import_module(f"{OPS}.diffusion.rope.qknorm_rope_jit")
activation = importlib.import_module(f"{OPS}.activation.activation")
sampling = importlib.import_module(f"{OPS}.sampling.argmax_jit")
clamp = importlib.import_module(f"{OPS}.attention.clamp_position")
field_copy = importlib.import_module(f"{OPS}.memory.small_field_copy")
router = importlib.import_module(f"{OPS}.moe.moe_route_warp")
align = importlib.import_module(f"{OPS}.moe.moe_align")
topk = importlib.import_module(f"{OPS}.attention.dsv4.topk")
quantization = importlib.import_module(f"{OPS}.quantization.per_token_group_quant")
older_quantization = importlib.import_module(f"{OPS}.quantization.per_token_group_quant_8bit_v2")
mla = importlib.import_module(f"{OPS}.kvcache.set_mla_kv_buffer")
deep_select = importlib.import_module(f"{OPS}.attention.deep_select")
ninja = importlib.import_module("sglang.kernels.jit.utils.compile.ninja")

from sglang.srt.plugins.hook_registry import HookRegistry
from sglang_reset import forget_counts

TARGETS = {
    "store_cache": (kvcache, "store_cache"),
    "can_use_store_cache": (kvcache, "can_use_store_cache"),
    "store_kv_index": (kv_index, "store_kv_index"),
    "fused_inplace_qknorm": (norm, "_jit_qknorm_module"),
    "can_use_fused_inplace_qknorm": (norm, "can_use_fused_inplace_qknorm"),
    "jit_rmsnorm": (norm, "rmsnorm"),
    "jit_fused_add_rmsnorm": (norm, "fused_add_rmsnorm"),
    "apply_rope_inplace": (rope, "apply_rope_inplace"),
    "apply_rope_inplace_with_kvcache": (rope, "apply_rope_inplace_with_kvcache"),
    "run_activation": (activation, "run_activation"),
    "moe_route_warp": (router, "moe_route_warp"),
    "moe_align_single_cta": (align, "moe_align_single_cta"),
    "jit_moe_align_block_size": (align, "moe_align_block_size"),
    "per_token_group_quant": (quantization, "per_token_group_quant"),
    "per_token_group_quant_8bit_v2": (older_quantization, "per_token_group_quant_8bit_v2"),
    "set_mla_kv_buffer": (mla, "set_mla_kv_buffer"),
    "can_use_set_mla_kv_buffer": (mla, "can_use_set_mla_kv_buffer"),
    "argmax": (sampling, "argmax"),
    "clamp_position_cuda": (clamp, "clamp_position_cuda"),
    "small_field_copy": (field_copy, "_run_host_desc"),
    "small_field_copy_available": (field_copy, "small_field_copy_available"),
    "fused_inplace_qknorm_rope": (diffusion, "fused_inplace_qknorm_rope"),
    "can_use_fused_inplace_qknorm_rope": (diffusion, "can_use_fused_inplace_qknorm_rope"),
    "topk_transform_paged": (topk, "topk_transform_paged"),
    "plan_topk_v2": (topk, "plan_topk_v2"),
    "topk_transform_paged_v2": (topk, "topk_transform_paged_v2"),
    "topk_transform_ragged_v2": (topk, "topk_transform_ragged_v2"),
    "topk_transform_packed_v2": (topk, "topk_transform_packed_v2"),
    "topk_transform_bf16_small": (topk, "topk_transform_bf16_small"),
    "deep_select_topk": (deep_select, "topk"),
    "topk_page_transform": (deep_select, "topk_page_transform"),
}
"""What is hooked, by its name in `status()`."""

AOT_NORMS = ("rmsnorm", "fused_add_rmsnorm", "gemma_rmsnorm", "gemma_fused_add_rmsnorm")


def current(name):
    """The function that SGLang's layers would call now."""
    if name == "fused_inplace_qknorm":
        return norm.fused_inplace_qknorm
    return getattr(sys.modules["sgl_kernel"], name) if name in AOT_NORMS else getattr(*TARGETS[name])


def original(name):
    """SGLang's own function, hooked or not."""
    function = getattr(*TARGETS[name]) if name == "fused_inplace_qknorm" else current(name)
    if function.__code__.co_filename == inspect.getfile(HookRegistry):
        function = function.__wrapped__
    if name == "fused_inplace_qknorm":
        return lambda q, k, q_weight, k_weight, eps: function(q.shape[-1], q.dtype).qknorm(
            q, k, q_weight, k_weight, eps
        )
    return function


@contextmanager
def undoing_hooks():
    # In a list they are out of reach of the registry, which rebinds every module's names.
    aot = [(sys.modules["sgl_kernel"], name) for name in AOT_NORMS if "sgl_kernel" in sys.modules]
    saved = [(*target, getattr(*target)) for target in [*TARGETS.values(), (ninja, "build"), *aot]]
    try:
        yield
    finally:
        HookRegistry.reset()
        forget_counts()
        for module, attribute, function in saved:
            setattr(module, attribute, function)
