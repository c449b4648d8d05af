"""Which of SGLang's functions are hooked."""

import sys
from collections.abc import Iterable
from typing import Any

import torch

from . import _attention, _calls, _fp8, _fp8_layers, _mla, _moe, _norms, _startup, _topk
from ._hook import LOGGER, OPS, Function, Hook, Watch, hooks_of, other_bits_allowed
from ._status import HookStatus, Status

_SCHEDULER = "sglang.srt.managers.scheduler"
_FIELD_COPY = f"{OPS}.memory.small_field_copy"


def _report_when_ready(original: Function, /, *args: Any, **kwargs: Any) -> Any:
    LOGGER.info("kjit: %s", status())
    _startup.nvcc.serving = True
    return original(*args, **kwargs)


DIFFUSION = hooks_of(
    f"{OPS}.diffusion.rope.qknorm_rope_jit", _calls.fused_inplace_qknorm_rope, _calls.can_use_fused_inplace_qknorm_rope
)
KERNELS = [
    *hooks_of(f"{OPS}.kvcache.kvcache", _calls.store_cache, _calls.can_use_store_cache),
    *hooks_of(f"{OPS}.kvcache.minimax_store_kv_index", _calls.store_kv_index),
    _calls.QknormHook(),
    *hooks_of(f"{OPS}.layernorm.norm", _calls.can_use_fused_inplace_qknorm),
    *hooks_of(f"{OPS}.attention.rope", _calls.apply_rope_inplace, _calls.apply_rope_inplace_with_kvcache),
    *hooks_of(f"{OPS}.activation.activation", _calls.run_activation),
    *hooks_of(f"{OPS}.sampling.argmax_jit", _calls.argmax),
    *hooks_of(f"{OPS}.attention.clamp_position", _calls.clamp_position_cuda),
    Hook(f"{_FIELD_COPY}:_run_host_desc", _calls.small_field_copy, "small_field_copy"),
    *hooks_of(_FIELD_COPY, _calls.small_field_copy_available),
    *_topk.HOOKS,
    *_moe.HOOKS,
    *_fp8.HOOKS,
    *_mla.HOOKS,
    *DIFFUSION,
    *_norms.JIT_HOOKS,
]
BUILD_WATCH = Watch("sglang.kernels.jit.utils.compile.ninja:build", _startup.nvcc.watch, "nvcc_build")
START_UP = [
    Watch(f"{_SCHEDULER}:Scheduler.init_all_cuda_graphs", _startup.prepare_then_capture, "start_up"),
    Watch(f"{_SCHEDULER}:Scheduler.get_init_info", _report_when_ready, "start_up_report"),
]


def for_this_process() -> list[Hook]:
    """A hook imports its module. A process that runs a model has the heavy ones already, and no other needs them."""
    imported = [hook for hook in (*_norms.AOT_HOOKS, *START_UP) if hook.module in sys.modules]
    return [*KERNELS, BUILD_WATCH, *imported, *(hook for hook in _moe.SERVER_HOOKS if hook.function())]


def _is_nvidia() -> bool:
    return bool(torch.version.cuda) and not torch.version.hip


def register(registry: Any, hooks: Iterable[Hook]) -> None:
    from sglang.srt.plugins.hook_registry import HookType

    other_bits_allowed()  # a malformed value is reported now, rather than by each call
    for hook in hooks if _is_nvidia() else ():
        if not hook.is_applied():
            registry.register(f"{hook.module}.{hook.attribute}", hook, HookType.AROUND)


def _status_of(hook: Hook) -> HookStatus:
    """SGLang only logs a hook that fails, so this looks at the function itself."""
    if hook.is_applied():
        return hook.status()
    if not _is_nvidia():
        return HookStatus(False, "this PyTorch is not built for CUDA")
    if hook.module not in sys.modules:
        return HookStatus(False, f"{hook.module} is not imported: the plugin was not loaded, or the import failed")
    if hook.function() is None:
        return HookStatus(False, f"{hook.module} has no {hook.attribute} in this release of SGLang")
    return HookStatus(False, "the plugin was not loaded, or another plugin's hooks had been applied already")


def status() -> Status:
    # A watch serves no calls, so it is only worth a line when it has failed.
    listed = [hook for hook in for_this_process() if not (isinstance(hook, Watch) and hook.is_applied())]
    found = Status({hook.name: _status_of(hook) for hook in listed})
    for layers in (_attention.LAYERS, _fp8_layers.TALLY):
        if layers.were_seen():
            found[layers.name] = layers.status()
    found.nvcc_builds = tuple(_startup.nvcc.builds)
    return found
