"""One server: its folder, its settings, its process and its HTTP port."""

import contextlib
import json
import os
import secrets
import signal
import socket
import subprocess
import sys
import time
import urllib.request
from pathlib import Path
from typing import Any

from .cases import CASES

VARIANTS = {
    "stock": "without the plugin",
    "control": "a second one without it, which shows how much two processes differ",
    "kjit": "with the plugin",
    "fast": "with KJIT_SGLANG_FAST=1",
    "bundle": "from a bundle made by `kjit prewarm --model`, under KJIT_NO_COMPILE=1 and with no NVRTC",
    "miss": "under KJIT_NO_COMPILE=1 with an empty cache, which must stop start-up",
}

FLAGS = (
    "--host 127.0.0.1 --load-format dummy --skip-tokenizer-init --skip-server-warmup --random-seed 1"
    " --attention-backend triton --sampling-backend pytorch --grammar-backend none"
    " --context-length 4096 --max-total-tokens 12288 --mem-fraction-static 0.95 --max-running-requests 32"
    " --cuda-graph-max-bs-decode 32 --cuda-graph-max-bs-prefill 512"
)

_READY = "fired up and ready"
_TOOLS = Path(__file__).resolve().parents[2]
_NO_PROXY = urllib.request.build_opener(urllib.request.ProxyHandler({}))


class Server:
    def __init__(
        self, name: str, variant: str, work: Path, port: int, *, shared_caches: Path | None, deadline: float
    ) -> None:
        """A timed server shares no caches."""
        self._shared_caches, timed = shared_caches, shared_caches is None
        self.name, self.variant, self.case = name, variant, CASES[name]
        self.port, self.timed, self.deadline = port, timed, deadline
        self.folder = work / f"{name}.{variant}"
        self.folder.mkdir()
        self.log = self.folder / "server.log"
        self.events = self.folder / "events.jsonl"
        self.order = self.folder / "order"
        self.result: dict[str, Any] = {"case": name, "variant": variant, "timed": timed}
        self.started = 0.0
        self._key = secrets.token_hex()  # SGLang only profiles for an administrator
        self._process: subprocess.Popen[bytes] | None = None

    def _seconds_left(self) -> float:
        left = self.deadline - time.monotonic()
        if left <= 0:
            raise TimeoutError("the run's time is up")
        return left

    def _environment(self) -> dict[str, str]:
        """Untimed servers share the caches whose builds are not being counted."""
        own = self.folder / "caches"
        shared = self._shared_caches or own
        is_stock = self.variant in ("stock", "control")
        toolchain = ("KJIT_NVRTC_LIBRARY", "KJIT_CUDA_PATH", "KJIT_WORKER")
        inherited = {key: value for key, value in os.environ.items() if not key.startswith("KJIT_") or key in toolchain}
        return inherited | {
            "PYTHONPATH": os.pathsep.join(filter(None, [str(_TOOLS), os.environ.get("PYTHONPATH")])),
            "PYTHONUNBUFFERED": "1",
            "BENCH_EVENTS": str(self.events),
            "BENCH_ORDER": str(self.order),
            "SGLANG_PLUGINS": "none" if is_stock else "kjit",
            "SGLANG_CACHE_DIR": str(own / "sglang"),
            "SGLANG_JIT_CACHE_DIR": str((shared if is_stock else own) / "nvcc"),
            "TRITON_CACHE_DIR": str(shared / "triton"),
            "TORCHINDUCTOR_CACHE_DIR": str(shared / "inductor"),
            "KJIT_CACHE_DIR": str(own / "kjit"),
            "KJIT_SGLANG_FAST": str(int(self.variant == "fast")),
            "KJIT_NO_COMPILE": str(int(self.variant in ("bundle", "miss"))),
            "SGLANG_SKIP_SGL_KERNEL_VERSION_CHECK": "1",
            "HF_HUB_OFFLINE": "1",
            "SGLANG_HOST_IP": "127.0.0.1",
            "GLOO_SOCKET_IFNAME": "lo",
            "NCCL_SOCKET_IFNAME": "lo",
        }

    def _bundle(self, environment: dict[str, str]) -> dict[str, str]:
        """Makes one as an image's build would, and gives the settings of a host that has nothing else."""
        bundle = self.folder / "bundle"
        builder = environment | {"KJIT_CACHE_DIR": str(self.folder / "builder"), "KJIT_NO_COMPILE": "0"}
        model = ["--model", str(self.folder), "--kv-dtype", self.case.kv_dtype]
        with self.log.open("ab") as log:
            for command in (["prewarm", *model], ["cache", "export", str(bundle)]):
                subprocess.run(
                    [sys.executable, "-m", "kjit", *command],
                    env=builder, stdout=log, stderr=log, timeout=self._seconds_left(), check=True,
                )  # fmt: skip
        return {"KJIT_CACHE_READ_DIRS": str(bundle), "KJIT_NVRTC_LIBRARY": str(self.folder / "no-such-nvrtc.so")}

    def _model_flags(self) -> list[str]:
        config = self.case.config
        (self.folder / "config.json").write_text(json.dumps(config))
        flags = ["--model-path", str(self.folder), "--kv-cache-dtype", self.case.kv_dtype]
        if self.case.kv_scale is None:
            return flags
        scales = dict.fromkeys(range(config["num_hidden_layers"]), self.case.kv_scale)
        cache = {"dtype": "float8_e4m3fn", "scaling_factor": {0: scales}}
        path = self.folder / "kv_scales.json"
        path.write_text(json.dumps({"model_type": config["model_type"], "kv_cache": cache}))
        return [*flags, "--quantization-param-path", str(path)]

    def start(self, more_flags: list[str]) -> bool:
        """Whether it became ready, rather than exited."""
        flags = [*self._model_flags(), "--port", str(self.port), "--admin-api-key", self._key, *FLAGS.split()]
        environment = self._environment()
        if self.variant == "bundle":
            environment |= self._bundle(environment)
        self.started = time.monotonic()
        with self.log.open("ab") as log:
            self._process = process = subprocess.Popen(
                [sys.executable, "-m", f"{__package__}.inside", *flags, *more_flags],
                env=environment, stdin=subprocess.DEVNULL, stdout=log, stderr=log, start_new_session=True,
            )  # fmt: skip
        while not (_READY in self.logged() and self._is_listening()):
            if process.poll() is not None:
                return False
            time.sleep(min(0.1, self._seconds_left()))
        return True

    def _is_listening(self) -> bool:
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0

    def logged(self) -> str:
        return self.log.read_text(errors="replace") if self.log.exists() else ""

    def recorded(self, kind: str) -> list[dict[str, Any]]:
        events = map(json.loads, self.events.read_text().splitlines()) if self.events.exists() else ()
        return [event for event in events if event.pop("kind") == kind]

    def post(self, path: str, **body: object) -> bytes:
        headers = {"Authorization": f"Bearer {self._key}", "Content-Type": "application/json"}
        request = urllib.request.Request(f"http://127.0.0.1:{self.port}/{path}", json.dumps(body).encode(), headers)
        with _NO_PROXY.open(request, timeout=self._seconds_left()) as reply:
            return bytes(reply.read())

    def stop(self) -> None:
        """Ends the server and all that it started. Its caches are thrown away, so it has nothing to tidy."""
        process, self._process = self._process, None
        if process is not None:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()
