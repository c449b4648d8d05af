"""What the plugin does in a server once the model and its KV pool exist, and before the first forward pass."""

import contextlib
import time
from collections.abc import Iterable, Iterator
from typing import Any

from .._errors import Error, NotCachedError
from .._runtime import preload
from . import _fp8, _fp8_layers, _layers, _mla, _moe, _specs, _topk
from ._attention import FP8, LAYERS, FusedAttention
from ._hook import LOGGER, REFUSALS, Function, other_bits_allowed
from ._specs import Need
from ._status import NvccBuild


class _Nvcc:
    """The builds that SGLang still makes."""

    def __init__(self) -> None:
        self.builds: list[NvccBuild] = []
        self.serving = False

    def watch(self, original: Function, /, *args: Any, **kwargs: Any) -> Any:
        start = time.monotonic()
        try:
            return original(*args, **kwargs)
        finally:
            module = " ".join(getattr(kwargs.get("spec"), "module_args", ["a module"]))
            self.builds.append(NvccBuild(module, time.monotonic() - start))
            if self.serving:
                LOGGER.warning("SGLang built %s with nvcc while serving, in %.1f s", *self.builds[-1])


nvcc = _Nvcc()


def _class_names(modules: Iterable[Any]) -> set[str]:
    return {base.__name__ for kind in set(map(type, modules)) for base in kind.__mro__}


def _is_attention(module: Any) -> bool:
    return type(getattr(module, "attn", None)).__name__ == "RadixAttention"


def _fused_forwards(layers: list[Any], runner: Any) -> Iterator[FusedAttention]:
    for layer in layers:
        with LAYERS.examining():
            _layers.check_settings()
            yield _layers.fused_forward(layer, runner)


def _certain_needs(modules: list[Any], runner: Any) -> Iterator[Need]:
    """A miss of these stops start-up. Some are first called by a long prompt or a large batch."""
    names = _class_names(modules)
    if runner.is_generation:
        yield from (_specs.ARGMAX, _specs.CLAMP_POSITION)
    yield _specs.COPY_FIELDS
    if names & {"SiluAndMul", "GeluAndMul"}:
        yield _specs.act_and_mul(runner.dtype)
    if names & {"RMSNorm", "GemmaRMSNorm", "Gemma3RMSNorm"}:
        yield _specs.rmsnorm(runner.dtype)
    if "FusedMoE" in names:
        yield from (_specs.MOE_ALIGN, _specs.moe_act_and_mul(runner.dtype))
    for module in modules:
        yield from _topk.needs(module)


def _likely_needs(modules: list[Any], forwards: list[FusedAttention], runner: Any) -> Iterator[Need]:
    """Only a layer's forward knows what it calls. These are built ahead so that they are built side by side."""
    yield from _moe.needs(modules, runner)
    fused = {part for forward in forwards for part in forward.layer.modules()}
    for module in modules:
        if module in fused:
            continue
        if not getattr(module, "use_fallback_kernel", True):
            yield _specs.rope(module.rotary_dim, module.is_neox_style, runner.dtype)
        if _is_attention(module):
            attn = module.attn
            per_dim = attn.tp_k_head_num * runner.token_to_kv_pool.dtype.itemsize
            yield _specs.store_cache(per_dim * attn.qk_head_dim, per_dim * attn.v_head_dim)
            if type(getattr(module, "q_norm", None)).__name__ == "RMSNorm":
                yield _specs.qknorm(attn.head_dim, runner.dtype)


def _load(certain: list[Need], likely: list[Need], model_path: str) -> dict[Need, str]:
    """Builds and loads all side by side, and gives the reason for each of `certain` that can't be used."""
    specs = []
    for need in dict.fromkeys(certain + likely):
        with contextlib.suppress(Error):
            specs.append(need.spec())
    with contextlib.suppress(Error):  # it stops at the first failure, so each is asked for again below
        preload(specs)
    refusals, misses = {}, []
    for need in dict.fromkeys(certain):
        try:
            refusals[need] = _specs.refusal(need)
        except NotCachedError as miss:
            misses.append(str(miss))
    if misses:
        command = f"kjit prewarm --model {model_path}, with this server's --tp, --dtype and --kv-dtype"
        raise NotCachedError("\n".join([*misses, f"For all that the model can call, run: {command}"]))
    return {need: reason for need, reason in refusals.items() if reason}


def _fp8_refusal(forward: FusedAttention) -> str:
    try:
        if forward.pool.dtype not in FP8 or other_bits_allowed() or forward.converts_as_pytorch_does():
            return ""
    except REFUSALS as refusal:
        return str(refusal)
    return "this PyTorch casts to fp8 with other bits than kjit, which KJIT_SGLANG_FAST=1 would accept"


def prepare(runner: Any) -> None:
    """Loads the kernels that the model will call, and gives its attention layers the one-launch forward."""
    modules = list(runner.model.modules())
    _topk.prepare(modules)
    _moe.prepare(modules)

    forwards = list(_fused_forwards([module for module in modules if _is_attention(module)], runner))
    quantizers = list(_fp8_layers.fused_forwards(modules, forwards, runner))
    certain = [*_certain_needs(modules, runner), *(each.need for each in forwards), *(each.need for each in quantizers)]
    likely = [*_likely_needs(modules, forwards, runner), *_fp8.needs(modules, runner), *_mla.needs(runner)]
    refusals = _load(certain, likely, runner.model_config.model_path)
    for quantizer in quantizers:
        quantizer.install(refusals.get(quantizer.need, ""))
    for forward in forwards:
        if reason := refusals.get(forward.need) or _fp8_refusal(forward):
            LAYERS.leave_alone(reason)
        else:
            forward.layer.forward = forward
            LAYERS.fused += 1


def prepare_then_capture(original: Function, scheduler: Any, /, *args: Any, **kwargs: Any) -> Any:
    # If this fails, the hooks on functions still work: each builds its kernel at its first call.
    with LAYERS.examining():
        prepare(scheduler.tp_worker.model_runner)
    return original(scheduler, *args, **kwargs)
