"""Tuning on a real GPU, and its winner's way to a host that can't compile."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

torch = pytest.importorskip("torch")
if os.environ.get("KJIT_TEST_FAKE_CUDA") or not torch.cuda.is_available():
    pytest.skip("needs a GPU and its real driver", allow_module_level=True)

from fleet import NO_NVRTC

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


def test_a_host_with_an_empty_disk_and_no_nvrtc_gets_the_same_winner_from_redis_and_from_a_bundle(redis, tmp_path):
    def host(role, cache, **settings):
        return run(sys.executable, __file__, role, KJIT_CACHE_DIR=tmp_path / cache, **settings)

    winner = host("tune", "tuner", KJIT_REMOTE_CACHE=redis.url)
    assert "variant=2 block=256" in winner
    command = Path(kjit.__file__).parents[2] / "bin" / "kjit"
    run(command, "cache", "export", tmp_path / "bundle", KJIT_CACHE_DIR=tmp_path / "tuner")
    assert host("serve", "from-redis", KJIT_REMOTE_CACHE=redis.url, **NO_NVRTC) == winner
    assert host("serve", "from-bundle", KJIT_CACHE_READ_DIRS=tmp_path / "bundle", **NO_NVRTC) == winner


if __name__ == "__main__":
    twice = make_op()
    if sys.argv[1] == "tune":
        print(kjit.tune(twice, [torch.ones(2, 64, 2048, device="cuda").unbind()])[0].winner)
    else:
        check_call(twice)
        assert kjit.stats()["compiles"] == 0
        # Each specialization has its own variable, so only the one that ran has set it.
        for block in 32, 256:
            spec = twice.template(dtype="fp32", variant=2, block=block)
            if spec.read("last_variant")[0] == 2:
                print(spec)
