"""Tuning on a real GPU, and its winner's way to a host that can't compile."""

import json
import os
import shutil
import subprocess
import sys

import pytest

torch = pytest.importorskip("torch")
if os.environ.get("KJIT_TEST_FAKE_CUDA") or not torch.cuda.is_available():
    pytest.skip("needs a GPU and its real driver", allow_module_level=True)

from fleet import NO_NVRTC, PREFIX

import kjit

# Each variant but 2 dawdles. 3 doesn't either, but leaves the last column of `y` alone.
SOURCE = """
#include <kjit/prelude.cuh>
__device__ int last_variant;
template <int kVariant, class T>
__global__ void add_and_double(T* x, long long stride, T* y, int n) {
  if (kVariant < 2) __nanosleep(20000);
  for (int at = threadIdx.x; at < n; at += blockDim.x) {
    T& value = x[blockIdx.x * stride + at];
    if (kVariant != 3 || at + 1 < n) y[blockIdx.x * n + at] = T(2 * float(value));
    value = T(float(value) + 1);
  }
  last_variant = kVariant;
}
"""


def make_op():
    params = [
        kjit.dtype("dtype"),
        kjit.integer("variant", tunable=[0, 1, 2, 3]),
        kjit.integer("block", tunable=[32, 256, 2048]),
    ]
    entries = ["add_and_double<{variant}, {dtype}>"]
    template = kjit.load_jit("twice", source=SOURCE, entries=entries, params=params, tuned_by=["rows"])
    signature = "x: {dtype}[rows, n] mut, y: {dtype}[rows, n] mut"
    return kjit.op(template, signature, args="x, x.stride(0), y, n", grid="rows", block="{block}")


def check_call(op, dtype=torch.float32):
    x = torch.randint(8, (50, 512), device="cuda").to(dtype)
    before, y = x.float().clone(), torch.empty_like(x)
    op(x, y)
    assert torch.equal(x.float(), before + 1)
    assert torch.equal(y.float(), 2 * before)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16, torch.float8_e4m3fn])
def test_the_fast_and_right_candidate_wins_and_the_tensors_are_as_they_were(dtype):
    op = make_op()
    fused = torch.randint(1, 8, (64, 3 * 2048), device="cuda").to(dtype)
    x, kept = fused[:, 2048:4096], fused.clone()
    y = (2 * x.float()).to(dtype).contiguous()  # What the call would write, so only zeroing it shows up variant 3.
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda.current_stream().wait_stream(torch.cuda.default_stream())
        (result,) = kjit.tune(op, [(x, y)])
    print(result)

    assert torch.equal(fused.float(), kept.float())
    assert torch.equal(y.float(), 2 * x.float())
    assert repr(result.winner) == repr(op.template(dtype=dtype, variant=2, block=256))
    statuses = [trial.status for trial in result.trials]
    assert statuses == ["timed"] * 6 + ["not launched"] * 4 + ["wrong"] * 2
    assert result.trials[-1].reason.startswith("y[0, 2047] is 0, but ")
    check_call(op, dtype)


def test_tuning_inside_a_capture_is_refused_and_a_tuned_call_is_captured():
    op, graph = make_op(), torch.cuda.CUDAGraph()
    x, y = torch.ones(2, 4, 64, device="cuda")
    kjit.tune(op, [(x, y)])
    with torch.cuda.graph(graph):
        with pytest.raises(ValueError, match="being captured"):
            kjit.tune(op, [(x, y)], again=True)
        op(x, y)
    graph.replay()
    assert (x.unique().item(), y.unique().item()) == (2, 2)


def run(*words, **settings):
    env = os.environ | {name: str(value) for name, value in settings.items()}
    done = subprocess.run([*map(str, words)], env=env, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.parametrize("carrier", ["redis", "bundle"])
def test_a_host_with_an_empty_disk_and_no_nvrtc_runs_the_same_winner(request, tmp_path, carrier):
    def host(role, **settings):
        return json.loads(run(sys.executable, __file__, role, KJIT_CACHE_DIR=tmp_path / role, **settings))

    if carrier == "redis":
        source = {"KJIT_REMOTE_CACHE": request.getfixturevalue("redis").url, "KJIT_REMOTE_TIMEOUT": 30}
        winner = host("tune", **source)
    else:
        source, winner = {"KJIT_CACHE_READ_DIRS": tmp_path / "bundle"}, host("tune")
        run(PREFIX / "bin" / "kjit", "cache", "export", tmp_path / "bundle", KJIT_CACHE_DIR=tmp_path / "tune")
    shutil.rmtree(tmp_path / "tune")

    served = host("serve", **source, **NO_NVRTC)
    assert "variant=2 block=256" in winner
    assert served["ran"] == [winner]
    # The default's cubin and the winner's.
    hits = {"remote_hits": 2, "disk_hits": 0} if carrier == "redis" else {"remote_hits": 0, "disk_hits": 2}
    assert {name: served["stats"][name] for name in ("compiles", *hits)} == {"compiles": 0} | hits


def serve(op):
    check_call(op)
    stats = kjit.stats()
    with pytest.raises(kjit.ToolchainError):
        check_call(op, torch.float16)  # Which nobody has built, and this host can't.
    # Each specialization has its own variable, so only the one that ran has set it.
    specs = [op.template(dtype="fp32", variant=2, block=block) for block in (32, 256)]
    return {"stats": stats, "ran": [repr(spec) for spec in specs if spec.read("last_variant")[0] == 2]}


def tune(op):
    return repr(kjit.tune(op, [torch.ones(2, 64, 2048, device="cuda").unbind()])[0].winner)


if __name__ == "__main__":
    print(json.dumps({"tune": tune, "serve": serve}[sys.argv[1]](make_op())))
