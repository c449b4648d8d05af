"""Starts the servers side by side, then times them one at a time."""

import argparse
import importlib.metadata
import importlib.util
import itertools
import json
import os
import shlex
import signal
import statistics
import subprocess
import sys
import tarfile
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from . import measure, report
from .cases import CASES
from .process import FLAGS, VARIANTS, Server

FORMAT = 1

_PORTS_PER_SERVER = 20
_PRODUCTION_PACKAGES = ("flashinfer", "deep_gemm", "cutlass")


def _servers_named(text: str) -> list[tuple[str, str]]:
    name, _, variants = text.partition(":")
    if name not in CASES:
        raise argparse.ArgumentTypeError(f"no case is called {name!r}: there are {', '.join(CASES)}")
    chosen = variants.split(",") if variants else ["stock", "kjit"]
    if unknown := [variant for variant in chosen if variant not in VARIANTS]:
        raise argparse.ArgumentTypeError(f"no variant is called {unknown[0]!r}: there are {', '.join(VARIANTS)}")
    return [(name, variant) for variant in chosen]


def _options(arguments: list[str]) -> argparse.Namespace:
    variants = "; ".join(f"{name}, {meaning}" for name, meaning in VARIANTS.items())
    parser = argparse.ArgumentParser(
        prog="python tools/bench/server",
        description="SERVERS is CASE:VARIANT,VARIANT... A CASE alone means stock and kjit.",
        epilog=f"Cases: {', '.join(CASES)}. Variants: {variants}.",
    )
    servers: dict[str, Any] = {"nargs": "*", "type": _servers_named, "default": [], "metavar": "SERVERS"}
    parser.add_argument("timed", **servers, help="compared and timed")
    parser.add_argument("--check", **servers, help="only compared")
    parser.add_argument("--out", type=Path, required=True, help="the folder for server.json, kernels.txt and the logs")
    parser.add_argument("--caches", type=Path, help="where --check keeps Triton's and stock's builds between runs")
    parser.add_argument("--no-profile", dest="profile", action="store_false", help="leave out each kernel's time")
    parser.add_argument("--timeout", type=float, default=480, help="seconds after which all is stopped")
    parser.add_argument("--port", type=int, default=23000, help="the first server's")
    parser.add_argument(
        "--flags", type=shlex.split, default=[], help="more for every server, as --flags='--page-size 16'"
    )
    options = parser.parse_args(arguments)
    named = [server for group in (*options.timed, *options.check) for server in group]
    if not named or len(set(named)) != len(named):
        parser.error("name at least one server, and each only once")
    return options


@contextmanager
def _keeping_failure(server: Server) -> Iterator[None]:
    """One server's failure is a result. The others go on."""
    try:
        yield
    except (OSError, ValueError, LookupError, RuntimeError, subprocess.SubprocessError) as error:
        server.result.setdefault("error", f"{type(error).__name__}: {error}")
        server.stop()


def _start(server: Server, flags: list[str]) -> None:
    with _keeping_failure(server):
        is_ready = server.start(flags)
        if server.variant == "miss":
            if is_ready or "kjit prewarm" not in server.logged():
                raise RuntimeError("start-up did not stop with the prewarm command")
        elif is_ready:
            measure.first_replies(server)
        else:
            raise RuntimeError("the server exited during start-up")
    if not server.timed or server.variant == "miss":
        server.stop()  # even an idle one keeps a core busy
    print(f"{server.name}:{server.variant}: {server.result.get('error', 'done')}", file=sys.stderr, flush=True)


def _in_turn(servers: list[Server], measurement: Callable[[Server, int, dict[str, Any]], object]) -> None:
    for batch, server in itertools.product(measure.BATCHES, servers):
        if "error" not in server.result:
            with _keeping_failure(server):
                measurement(server, batch, server.result.setdefault("decode", {}).setdefault(str(batch), {}))


def _add_replays(server: Server, batch: int, decode: dict[str, Any]) -> None:
    decode.setdefault("graph_us_samples", []).extend(measure.graph_us(server, batch))
    decode["graph_us"] = statistics.median(decode["graph_us_samples"])


def _time(servers: list[Server], *, profile: bool) -> None:
    """Orders alternate, so a drifting clock favours no server. The profiler stays attached, so it is last."""
    for order in (servers, servers[::-1], servers[::-1], servers):
        _in_turn(order, _add_replays)
    _in_turn(servers, lambda server, batch, decode: decode.update(wall_us=measure.wall_us(server, batch)))
    _in_turn(servers, lambda server, _, decode: decode.update(node_us=measure.node_us(server)))
    if profile:
        _in_turn(
            servers, lambda server, batch, decode: decode.update(measure.summary(measure.profiled_steps(server, batch)))
        )


def _environment(servers: list[Server], flags: list[str]) -> dict[str, Any]:
    query = ["nvidia-smi", "--query-gpu=name,driver_version", "--format=csv,noheader"]
    gpu, driver = subprocess.run(query, capture_output=True, text=True, check=True).stdout.splitlines()[0].split(", ")
    return {
        "gpu": gpu,
        "driver": driver,
        "cores": len(os.sched_getaffinity(0)),
        "versions": {name: importlib.metadata.version(name) for name in ("kjit", "sglang", "sglang-kernel", "torch")},
        "lacks": [name for name in _PRODUCTION_PACKAGES if importlib.util.find_spec(name) is None],
        "servers_at_once": len(servers),
        "flags": shlex.join([*FLAGS.split(), *flags]),
    }


def _save(servers: list[Server], environment: dict[str, Any], out: Path) -> list[str]:
    with tarfile.open(out / "server-logs.tar.gz", "w:gz") as logs:
        for server in servers:
            server.result["nvcc_builds"] = server.recorded("nvcc")
            for plugin in server.recorded("plugin"):
                server.result.update(hooks=plugin["hooks"], kjit_stats=plugin["stats"])
            if server.log.exists():
                logs.add(server.log, f"{server.folder.name}.log")
    results = [server.result for server in servers]
    faults = report.faults(results)
    saved = {"format": FORMAT, "environment": environment, "servers": results, "faults": faults}
    (out / "server.json").write_text(json.dumps(saved))
    (out / "kernels.txt").write_text(report.kernels_text(results) + "\n")
    print(report.text(results), *(f"FAILED {fault}" for fault in faults), sep="\n")
    return faults


def main(arguments: list[str]) -> int:
    options = _options(arguments)
    options.out.mkdir(parents=True, exist_ok=True)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    deadline = time.monotonic() + options.timeout
    groups = [*options.timed, *options.check]
    named = [(name, variant, group in options.timed) for group in groups for name, variant in group]
    with tempfile.TemporaryDirectory(prefix="kjit-server-", ignore_cleanup_errors=True) as work:
        shared = (options.caches or Path(work) / "shared-caches").resolve()
        ports = itertools.count(options.port, _PORTS_PER_SERVER)
        servers = [
            Server(name, variant, Path(work), next(ports), shared_caches=None if timed else shared, deadline=deadline)
            for name, variant, timed in named
        ]
        environment = _environment(servers, options.flags)
        with ThreadPoolExecutor(len(servers)) as pool:
            try:
                list(pool.map(lambda server: _start(server, options.flags), servers))
                _time(
                    [server for server in servers if server.timed and server.variant != "miss"], profile=options.profile
                )
            finally:
                for server in servers:
                    server.deadline = 0
                    server.stop()
                faults = _save(servers, environment, options.out)
    return 1 if faults else 0
