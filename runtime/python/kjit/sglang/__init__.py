"""Runs SGLang's small kernels on kjit, with the same bits, through SGLang's hook registry.

SGLang finds `register` by itself. Importing this module imports neither SGLang nor PyTorch.

    _table      which of SGLang's functions are hooked
    _hook       what every hook does: try kjit, else hand the call back, and count
    _calls, _topk, _norms, _moe, _fp8, _mla    SGLang's signatures, on kjit's ops
    _attention, _layers      norm, RoPE and KV store in one launch, and the layers that may have it
    _fp8_layers the norms and SiLUs that also quantize a block-FP8 layer's input
    _startup    what happens in a server before graph capture, and once it is ready
"""

from ._status import HookStatus, Status

__all__ = ["HookStatus", "Status", "install", "register", "register_diffusion", "status"]


def register() -> None:
    """The entry point in `sglang.srt.plugins`. SGLang applies the hooks once all plugins have registered theirs."""
    from sglang.srt.plugins.hook_registry import HookRegistry

    from . import _table

    _table.register(HookRegistry, _table.for_this_process())


def register_diffusion() -> None:
    """The entry point for SGLang's diffusion workers, which have a registry of their own."""
    from sglang.multimodal_gen.runtime.platforms.plugins import HookRegistry

    from . import _table

    _table.register(HookRegistry, [*_table.DIFFUSION, _table.BUILD_WATCH])


def install() -> Status:
    """Hooks SGLang now, for a process that loads no plugins, and returns `status()`. A second call changes nothing."""
    from sglang.srt.plugins.hook_registry import HookRegistry

    register()
    HookRegistry.apply_hooks()
    return status()


def status() -> Status:
    """By function name, whether calls reach kjit and who has served them. This changes nothing."""
    from . import _table

    return _table.status()
