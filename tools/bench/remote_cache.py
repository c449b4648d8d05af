"""Measures a remote hit against its build, and what cold pods ask of a server that it starts on loopback.

    PYTHONPATH=build/python python3 tools/bench/remote_cache.py --kjit build/bin/kjit --model CONFIG

It needs redis-server, redis-cli and CUB's headers, and no GPU. Every host has an empty disk, and entries are signed.
"""

import argparse
import contextlib
import json
import os
import secrets
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

HEAVY = """
#include <cub/block/block_radix_sort.cuh>
template <int Items> __global__ void sort(float* keys, int* values) {
  using Sort = cub::BlockRadixSort<float, 256, Items, int>;
  __shared__ typename Sort::TempStorage storage;
  auto& own_keys = reinterpret_cast<float(*)[Items]>(keys)[threadIdx.x];
  auto& own_values = reinterpret_cast<int(*)[Items]>(values)[threadIdx.x];
  Sort(storage).Sort(own_keys, own_values);
}
"""
HOST = f"""
import json, sys, time, kjit
spec = kjit.load_jit("sort", source={HEAVY!r}, entries=[f"sort<{{n}}>" for n in range(1, int(sys.argv[1]) + 1)])()
start = time.perf_counter()
assert spec.can_use(90), spec.refusal(90)
print(json.dumps({{"seconds": time.perf_counter() - start, **kjit.stats()}}))
"""
NO_NVRTC = {"KJIT_NVRTC_LIBRARY": "/no/such/libnvrtc.so", "KJIT_REMOTE_READ_ONLY": "1"}
WAITERS = 4
HITS = 11


class Server:
    def __init__(self, folder: Path, port: int) -> None:
        self.folder, self.port = folder, port
        (folder / "key").write_text(secrets.token_hex(32))

    def ask(self, *words: str) -> str:
        command = ["redis-cli", "-s", str(self.folder / "socket"), *words]
        return subprocess.run(command, capture_output=True, text=True, check=False).stdout

    def info(self) -> dict[str, str]:
        return dict(line.split(":", 1) for line in self.ask("INFO", "everything").splitlines() if ":" in line)

    def run_host(self, command: list[str], settings: dict[str, str]) -> dict[str, float]:
        remote = {
            "KJIT_REMOTE_CACHE": f"redis://127.0.0.1:{self.port}",
            "KJIT_REMOTE_KEY_FILE": str(self.folder / "key"),
            "KJIT_REMOTE_TIMEOUT": "30",
        }
        with tempfile.TemporaryDirectory(dir=self.folder) as disk:
            environment = os.environ | remote | settings | {"KJIT_CACHE_DIR": disk}
            return dict(json.loads(subprocess.check_output(command, env=environment)))

    @contextlib.contextmanager
    def metered(self, title: str, hosts: int) -> Iterator[None]:
        def read() -> list[float]:
            info = self.info()
            totals = ("connections_received", "commands_processed", "net_output_bytes")
            return [
                *(float(info[f"total_{name}"]) for name in totals),
                float(info["used_cpu_sys"]) + float(info["used_cpu_user"]),
            ]

        before = read()
        yield
        connections, commands, sent, cpu = (now - then for now, then in zip(read(), before, strict=True))
        print(
            f"{title}, {hosts} of them: {connections - 1:.0f} connections, {commands - 1:.0f} commands, "
            f"{sent / 1e6:.2f} MB sent, {cpu:.3f} s of the server's CPU"
        )


@contextlib.contextmanager
def started_server() -> Iterator[Server]:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with tempfile.TemporaryDirectory() as folder:
        options = ["--bind", "127.0.0.1", "--port", str(port), "--unixsocket", f"{folder}/socket", "--save", ""]
        with subprocess.Popen(["redis-server", *options], cwd=folder, stdout=subprocess.DEVNULL) as process:
            try:
                server = Server(Path(folder), port)
                while "PONG" not in server.ask("PING"):
                    if process.poll() is not None:
                        sys.exit("redis-server did not start")
                yield server
            finally:
                process.kill()


def measure_heavy(server: Server, kernels: int) -> None:
    command = [sys.executable, "-c", HOST, str(kernels)]
    with ThreadPoolExecutor(1 + WAITERS) as pool:
        building = pool.submit(server.run_host, command, {})
        while not server.ask("KEYS", "kjit:1:lease:*").strip() and not building.done():
            time.sleep(0.05)
        with server.metered("Hosts that wait for that build", WAITERS):
            waiters = list(pool.map(server.run_host, [command] * WAITERS, [{}] * WAITERS))
    build = building.result()["seconds"]
    assert all(host["remote_hits"] == 1 for host in waiters)
    print(f"The build: {build:.2f} s")
    for title, settings in {"with NVRTC": {}, "without NVRTC": NO_NVRTC}.items():
        hosts = [server.run_host(command, settings) for _ in range(HITS)]
        assert all(host["remote_hits"] == 1 for host in hosts)
        hit, remote = (statistics.median(host[name] for host in hosts) for name in ("seconds", "remote_seconds"))
        print(f"A hit {title}: {1e3 * hit:.1f} ms, {1e3 * remote:.1f} of them on the server; {build / hit:.0f}x")


def measure_pods(server: Server, kjit: str, model: str, pods: int) -> None:
    command = [kjit, "prewarm", "--model", model, "--arch", "90", "--json"]
    kernels = server.run_host(command, {})["compiled"]
    with server.metered(f"Pods that fetch {kernels} kernels", pods), ThreadPoolExecutor(16) as pool:
        assert all(pod["cached"] == kernels for pod in pool.map(server.run_host, [command] * pods, [NO_NVRTC] * pods))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--kjit", required=True, help="the kjit command")
    parser.add_argument("--model", required=True, help="a config.json, whose kernels each pod fetches")
    parser.add_argument("--pods", type=int, default=1000)
    parser.add_argument("--kernels", type=int, default=44, help="in the heavy template, which sets its build time")
    args = parser.parse_args()
    with started_server() as server:
        print("Redis", server.info()["redis_version"])
        if args.kernels:
            measure_heavy(server, args.kernels)
        if args.pods:
            measure_pods(server, args.kjit, args.model, args.pods)


if __name__ == "__main__":
    main()
