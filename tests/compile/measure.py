"""What a CUB template costs: its first build, each further one, and a disk hit in a new process.

    python3 tests/compile/measure.py [--runs N] PYTHONPATH...

Each PYTHONPATH holds a build of kjit, such as build/python; they take turns. It needs no GPU, and prints medians.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

TEMPLATE = """
#include <cub/block/block_reduce.cuh>
template <int kThreads, class T> __global__ void block_sum(const T* x, T* sums) {
  using Reduce = cub::BlockReduce<T, kThreads>;
  __shared__ typename Reduce::TempStorage storage;
  const T sum = Reduce(storage).Sum(x[blockIdx.x * kThreads + threadIdx.x]);
  if (threadIdx.x == 0) sums[blockIdx.x] = sum;
}
"""
# Prints the seconds that each answer takes. The first includes making the runtime and finding NVRTC.
ASK = """
import json, sys, time, kjit
def seconds(spec):
    start = time.perf_counter()
    assert spec().can_use(90)
    return time.perf_counter() - start
def own(threads):
    params = [kjit.integer("threads"), kjit.dtype("dtype")]
    template = kjit.load_jit("block_sum", file=sys.argv[1], entries=["block_sum<{threads}, {dtype}>"], params=params)
    return template(threads=threads, dtype="fp32")
def built_in(row_bytes):
    return kjit.builtin("store_cache")(row_bytes=row_bytes)
make = built_in if sys.argv[1] == "built-in" else own
print(json.dumps([seconds(lambda: make(int(value))) for value in sys.argv[2:]]))
"""
HITS = 5


def measure(path: str, folder: Path) -> dict[str, list[float]]:
    def ask(*args: object) -> list[float]:
        env = os.environ | {"PYTHONPATH": path, "KJIT_CACHE_DIR": str(folder / "cache"), "KJIT_REMOTE_CACHE": ""}
        times: list[float] = json.loads(subprocess.check_output([sys.executable, "-c", ASK, *map(str, args)], env=env))
        return times

    file = folder / "block_sum.cuh"
    file.write_text(TEMPLATE)
    first, *further = ask(file, 64, 128, 256)
    return {
        "CUB, first build": [first],
        "CUB, further build": further,
        "CUB, disk hit": [ask(file, 128)[0] for _ in range(HITS)],
        "built-in, cold build": ask("built-in", 1024, 2048, 4096),
        "built-in, disk hit": [ask("built-in", 2048)[0] for _ in range(HITS)],
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("paths", nargs="+", metavar="PYTHONPATH")
    args = parser.parse_args()
    times: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    for path in args.paths * args.runs:
        with tempfile.TemporaryDirectory() as folder:
            for name, values in measure(path, Path(folder)).items():
                times[name][path] += values
    for name, by_path in times.items():
        medians = [1e3 * statistics.median(values) for values in by_path.values()]
        print(f"{name:22}", *(f"{median:10.2f} ms ({medians[0] / median:5.2f}x)" for median in medians))


if __name__ == "__main__":
    main()
