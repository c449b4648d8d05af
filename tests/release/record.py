"""Records what a release promises, in a folder named for its version. It needs PyTorch and NVRTC, and no GPU.

usage: python tests/release/record.py CHECKOUT    (of the release, built into CHECKOUT/build with the Python package)
"""

import json
import os
import subprocess
import sys
from pathlib import Path

import c_api
import python_api

ARCH = "sm_90"
OWN_SOURCE = "template <int kValue, class T> __global__ void fill(T* out) { *out = kValue * SCALE; }"
# Small kernels, whose entries are kept.
CACHED = {"store_cache": {"row_bytes": 512}, "qknorm_rope": {"head_dim": 64, "rope_dim": 32}}
# These are only in the manifest.
LISTED = {
    "store_kv_index": {"head_bytes": 256},
    "qknorm_rope_store": {"head_dim": 128, "kv_dtype": "fp8_e4m3", "norm": "gemma"},
    "topk_v1": {"topk": 512},
    "topk_v2": {},
}


def write_lines(path, lines):
    path.write_text("".join(f"{line}\n" for line in lines))


def pick(fields, *names):
    return {name: fields[name] for name in names}


def store(kjit, command, folder):
    os.environ.update(KJIT_CACHE_DIR=str(folder / "cache"), KJIT_RECORD=str(folder / "manifest"))
    params = [kjit.integer("value"), kjit.dtype("dtype")]
    fill = kjit.load_jit(
        "fill", source=OWN_SOURCE, entries=["fill<{value}, {dtype}>"], params=params, defines=["SCALE=3"]
    )
    for spec in fill(value=7, dtype="fp32"), *(kjit.builtin(name)(**values) for name, values in CACHED.items()):
        assert spec.can_use(ARCH), spec.refusal(ARCH)
    c_api.run(command, "cache", "export", folder / "bundle")

    for name, values in LISTED.items():
        words = [f"{key}={value}" for key, value in values.items()]
        # The cache is switched off by naming a place where none can be made.
        nowhere = os.environ | {"KJIT_CACHE_DIR": os.devnull}
        c_api.run(command, "can-use", name, *words, "--arch", ARCH, env=nowhere, stderr=subprocess.DEVNULL)

    del os.environ["KJIT_RECORD"]
    listed = json.loads(c_api.run(command, "cache", "ls", "--json"))
    planned = json.loads(
        c_api.run(command, "prewarm", "--manifest", folder / "manifest", "--arch", ARCH, "--dry-run", "--json")
    )
    contents = {
        "entries": [pick(entry, "key", "spec", "target", "compiler", "bytes") for entry in listed["entries"]],
        "builds": [pick(build, "kernel", "params", "target") for build in planned["kernels"]],
    }
    (folder / "contents.json").write_text(json.dumps(contents, indent=1) + "\n")


def main(checkout):
    sys.path.insert(0, str(checkout / "build/python"))
    import torch_api

    import kjit

    folder = Path(__file__).resolve().parent / kjit.__version__
    if (folder / "manifest").exists():
        sys.exit(f"{folder} is already recorded, and a record never changes")
    folder.mkdir(exist_ok=True)
    (folder / "kjit.i").write_text(c_api.flatten(checkout / "include"))
    write_lines(folder / "python.txt", python_api.describe())
    write_lines(folder / "torch.txt", torch_api.describe())
    store(kjit, checkout / "build/bin/kjit", folder)


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(Path(sys.argv[1]).resolve())
