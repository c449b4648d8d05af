"""Starts SGLang's server as `sglang.launch_server` does, with what a measurement needs added to its scheduler.

Each of the server's processes imports this module first, since it is their `__main__`.
"""

import importlib.abc
import importlib.machinery
import importlib.util
import json
import os
import sys
import time
import zlib
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any

# SGLang imports these at start-up, and only uses them for grammars and audio.
_UNUSED_PACKAGES = ("xgrammar", "soundfile")


class _Nothing:
    """Stands for any class of such a package, be it as a base, as an annotation or as a pydantic field."""

    def __init__(self, *_: object, **__: object) -> None: ...

    @classmethod
    def __get_pydantic_core_schema__(cls, *_: object) -> dict[str, str]:
        return {"type": "any"}


class _EmptyPackage(ModuleType):
    def __getattr__(self, name: str) -> type:
        if name.startswith("__"):
            raise AttributeError(name)
        return type(name, (_Nothing,), {})


class _LastResort(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    def find_spec(self, fullname: str, *_: object, **__: object) -> importlib.machinery.ModuleSpec | None:
        is_unused = fullname.partition(".")[0] in _UNUSED_PACKAGES
        return importlib.machinery.ModuleSpec(fullname, self, is_package=True) if is_unused else None

    def create_module(self, spec: importlib.machinery.ModuleSpec) -> ModuleType:
        return _EmptyPackage(spec.name)

    def exec_module(self, module: ModuleType) -> None: ...


def _record(kind: str, **fields: object) -> None:
    with Path(os.environ["BENCH_EVENTS"]).open("a") as events:
        events.write(json.dumps({"kind": kind, **fields}) + "\n")


def _time_build(build: Callable[..., Any], **arguments: Any) -> Any:
    start = time.monotonic()
    try:
        return build(**arguments)
    finally:
        _record("nvcc", module=" ".join(arguments["spec"].module_args), seconds=time.monotonic() - start)


def _draw_weights(_: None, model: Any, *__: object, **___: object) -> None:
    """SGLang's dummy weights are so small that attention has no say in the tokens, and a wrong kernel wouldn't show."""
    import torch

    for name, weight in model.named_parameters():
        generator = torch.Generator(weight.device).manual_seed(zlib.crc32(name.encode()))
        is_fp8 = weight.element_size() == 1  # its size is then in its scales
        dtype = torch.bfloat16 if is_fp8 else weight.dtype
        noise = torch.randn(weight.shape, generator=generator, device=weight.device, dtype=dtype)
        if "norm" in name or "weight_scale" in name:
            noise.mul_(0.1).add_(1)
        weight.data.copy_(noise if is_fp8 or "norm" in name else noise.mul_(0.02))


def _record_plugin() -> None:
    if "kjit.sglang" in sys.modules:
        import kjit.sglang

        hooks = {
            name: {"active": hook.active, "served": hook.served, "handed_back": dict(hook.handed_back)}
            for name, hook in kjit.sglang.status().items()
        }
        _record("plugin", hooks=hooks, stats=kjit.stats())


def _obey(_: bool, scheduler: Any, *__: object, **___: object) -> None:
    """The benchmark leaves a batch size to time in a file, or 0 for a trivial graph, and then asks for a flush."""
    from . import replay

    order = Path(os.environ["BENCH_ORDER"])
    if not order.exists():
        _record_plugin()
        return
    batch = int(order.read_text())
    order.unlink()
    if batch:
        runner = scheduler.tp_worker.model_runner.decode_cuda_graph_runner
        replay.time_next_batch(runner, batch, lambda samples: _record("replay", samples=samples))
    else:
        _record("node", us=replay.node_us())


def _run_scheduler(*args: Any, **kwargs: Any) -> None:
    from sglang.srt.managers.scheduler import run_scheduler_process
    from sglang.srt.plugins.hook_registry import HookRegistry, HookType

    hooks: list[tuple[str, Callable[..., Any], Any]] = [
        ("kernels.jit.utils.compile.ninja.build", _time_build, HookType.AROUND),
        ("srt.model_loader.weight_utils.initialize_dummy_weights", _draw_weights, HookType.AFTER),
        ("srt.managers.scheduler.Scheduler.flush_cache", _obey, HookType.AFTER),
    ]
    # SGLang imports the CuTe DSL to learn whether a GPU has its fused MLP GEMM. Hopper hasn't.
    if importlib.util.find_spec("cutlass") is None:
        hooks.append(("srt.layers.dual_gemm.DualGemm._select_mode", lambda *_: None, HookType.REPLACE))
    for target, hook, kind in hooks:
        HookRegistry.register(f"sglang.{target}", hook, kind)
    run_scheduler_process(*args, **kwargs)


def _main() -> None:
    import sglang.launch_server as launcher

    launcher.load_plugins()
    server_args = launcher.prepare_server_args(sys.argv[1:])
    server_args.resolve_once()

    from sglang.srt.entrypoints.http_server import launch_server

    launch_server(server_args, run_scheduler_process_func=_run_scheduler)


if __name__ in ("__main__", "__mp_main__"):
    sys.meta_path.append(_LastResort())
if __name__ == "__main__":
    _main()
