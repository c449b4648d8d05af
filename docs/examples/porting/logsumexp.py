"""A CUB kernel that was written for nvcc, as a PyTorch op. docs/porting.md goes through it."""

from pathlib import Path

import torch

import kjit

template = kjit.load_jit(
    "logsumexp",
    file=Path(__file__).with_name("logsumexp.cu"),
    entries=["logsumexp<{dtype}, 256>"],
    params=[kjit.dtype("dtype", one_of=["fp16", "bf16", "fp32"])],
    dtypes="toolkit",
    options=["-O3", "-std=c++17", "--expt-relaxed-constexpr"],
)
logsumexp = kjit.op(
    template,
    "x: {dtype}[rows, width] -> y: fp32[rows]",
    args="x, x.stride(0), width, y",
    grid="rows",
    block=256,
)

if __name__ == "__main__":
    x = torch.randn(64, 50_000, device="cuda", dtype=torch.bfloat16)
    torch.testing.assert_close(logsumexp(x), x.float().logsumexp(dim=1))
    print("logsumexp matches PyTorch's")
