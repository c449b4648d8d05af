"""Runs SGLang's KV stores, norm with RoPE, and top-k on kjit, through SGLang's hook registry.

SGLang finds `register` by itself. Importing this module imports neither SGLang nor PyTorch.
"""

import inspect
import logging
import sys
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from .._errors import InvalidArgumentError, UnsupportedError
from . import _calls
from ._calls import BY_MODULE, ROPE_MODULE, TOPK_MODULE, DeclinedError

__all__ = ["HookStatus", "install", "register", "register_diffusion", "status"]

_Function = Callable[..., Any]

_LOGGER = logging.getLogger("kjit")
# All are raised before a launch. A fault of the toolchain or the driver is not among them: it should be seen.
_REFUSALS = (DeclinedError, InvalidArgumentError, UnsupportedError, TypeError)

_first_refusals: dict[str, str] = {}


class HookStatus(NamedTuple):
    """One of SGLang's functions, in this process."""

    active: bool
    detail: str
    """Why it is not active. If it is, why the first call that went on to SGLang did so, or ""."""


def _note_refusal(name: str, refusal: Exception) -> None:
    import torch

    # Dynamo can't trace a logger.
    if not torch.compiler.is_compiling() and name not in _first_refusals:
        _first_refusals[name] = str(refusal)
        _LOGGER.warning("SGLang's own %s serves a call: %s", name, str(refusal))


def _with_sglangs_plan(args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[tuple[Any, ...], dict[str, Any]]:
    """Replaces the plan of a top-k call. kjit's kernel takes any plan, but SGLang's trusts it."""
    bound = inspect.signature(_calls.topk_transform_paged_v2).bind(*args, **kwargs)
    given = bound.arguments
    plan = given["metadata"].new_empty(given["metadata"].shape)
    sys.modules[TOPK_MODULE].plan_topk_v2(given["seq_lens"], out=plan)  # with `out`, it is SGLang that plans
    # SGLang's kernel reads the plan before its PDL wait. The copy puts the planner further back.
    given["metadata"] = plan.clone()
    return bound.args, bound.kwargs


def _hook_for(call: _Function) -> _Function:
    name = call.__name__
    reads_plan = call is _calls.topk_transform_paged_v2

    def hook(original: _Function, /, *args: Any, **kwargs: Any) -> Any:
        try:
            return call(*args, **kwargs)
        except _REFUSALS as refusal:
            _note_refusal(name, refusal)
        if reads_plan:
            args, kwargs = _with_sglangs_plan(args, kwargs)
        return original(*args, **kwargs)

    return hook


_HOOKS = {module: {call.__name__: _hook_for(call) for call in calls} for module, calls in BY_MODULE.items()}


def _is_nvidia() -> bool:
    import torch

    return bool(torch.version.cuda) and not torch.version.hip


def _is_active(module: str, name: str) -> bool:
    """Whether our hook is in the function's chain of wrappers, which other plugins may have added to."""
    function = getattr(sys.modules.get(module), name, None)
    while inspect.isfunction(function):
        if any(value is _HOOKS[module][name] for value in inspect.getclosurevars(function).nonlocals.values()):
            return True
        function = getattr(function, "__wrapped__", None)
    return False


def _register(registry: Any, modules: Iterable[str]) -> None:
    from sglang.srt.plugins.hook_registry import HookType

    for module in modules if _is_nvidia() else ():
        for name, hook in _HOOKS[module].items():
            if not _is_active(module, name):
                registry.register(f"{module}.{name}", hook, HookType.AROUND)


def register() -> None:
    """The entry point in `sglang.srt.plugins`. SGLang applies the hooks once all plugins have registered theirs."""
    from sglang.srt.plugins.hook_registry import HookRegistry

    _register(HookRegistry, _HOOKS)


def register_diffusion() -> None:
    """The entry point for SGLang's diffusion workers, which have a registry of their own."""
    from sglang.multimodal_gen.runtime.platforms.plugins import HookRegistry

    _register(HookRegistry, [ROPE_MODULE])


def install() -> dict[str, HookStatus]:
    """Hooks SGLang now, for a process that loads no plugins, and returns `status()`. A second call changes nothing."""
    from sglang.srt.plugins.hook_registry import HookRegistry

    register()
    HookRegistry.apply_hooks()
    return status()


def _status_of(module: str, name: str) -> HookStatus:
    if _is_active(module, name):
        return HookStatus(True, _first_refusals.get(name, ""))
    if not _is_nvidia():
        return HookStatus(False, "this PyTorch is not built for CUDA")
    if module not in sys.modules:
        return HookStatus(False, f"{module} is not imported: the plugin was not loaded, or the import failed")
    if not hasattr(sys.modules[module], name):
        return HookStatus(False, f"{module} has no {name} in this release of SGLang")
    return HookStatus(False, "the plugin was not loaded, or another plugin's hooks had been applied already")


def status() -> dict[str, HookStatus]:
    """By function name, whether calls reach kjit. SGLang only logs a hook that fails. This changes nothing."""
    return {name: _status_of(module, name) for module, hooks in _HOOKS.items() for name in hooks}
