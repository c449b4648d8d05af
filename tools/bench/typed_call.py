"""What a typed op's call costs the host, against Triton's launch of the same kernel and against a built-in's call.

    python tools/bench/typed_call.py

Each figure is the median, over rounds in which the contenders take turns, of the time per call in a burst of calls on a
few rows. The GPU is idle before each burst, and the bursts are too short to fill its queue.
"""

import statistics
import time
from collections.abc import Callable
from typing import Any

import torch
import triton
import triton.language as tl

import kjit

ROUNDS, BURST = 101, 200
ROWS, WIDTH = 4, 1024

SOURCE = """
#include <kjit/prelude.cuh>

template <int kWidth, class T>
__global__ void scale_rows(T* x, long stride, float factor) {
  T* row = x + blockIdx.x * stride;
  for (int i = threadIdx.x; i < kWidth; i += blockDim.x) row[i] = T(float(row[i]) * factor);
}

template <class T>
struct NormParams {
  const T *x, *weight;
  T* y;
  long x_stride, y_stride;
  float eps;
};

// One warp for each row.
template <int kWidth, class T>
__global__ void norm_rows(const __grid_constant__ NormParams<T> p) {
  const T* x = p.x + blockIdx.x * p.x_stride;
  kjit::pdl_wait();
  kjit::pdl_trigger();
  float squares = 0;
  for (int i = threadIdx.x; i < kWidth; i += 32) squares += float(x[i]) * float(x[i]);
  for (int step = 16; step > 0; step /= 2) squares += __shfl_xor_sync(~0U, squares, step);
  const float scale = rsqrtf(squares / kWidth + p.eps);
  T* y = p.y + blockIdx.x * p.y_stride;
  for (int i = threadIdx.x; i < kWidth; i += 32) y[i] = T(float(x[i]) * scale * float(p.weight[i]));
}
"""


@triton.jit  # type: ignore[untyped-decorator]
def scale_rows(x, stride, factor, width: tl.constexpr):  # type: ignore[no-untyped-def]  # Triton reads annotations
    row = x + tl.program_id(0) * stride + tl.arange(0, width)
    tl.store(row, tl.load(row) * factor)


@triton.jit  # type: ignore[untyped-decorator]
def norm_rows(x, weight, y, x_stride, y_stride, eps, width: tl.constexpr):  # type: ignore[no-untyped-def]
    columns = tl.arange(0, width)
    row = tl.load(x + tl.program_id(0) * x_stride + columns).to(tl.float32)
    scale = tl.rsqrt(tl.sum(row * row) / width + eps)
    tl.store(y + tl.program_id(0) * y_stride + columns, row * scale * tl.load(weight + columns))


def typed_ops() -> tuple[kjit.Op, kjit.Op]:
    key = [kjit.integer("width"), kjit.dtype("dtype")]
    scale = kjit.load_jit("scale", source=SOURCE, entries=["scale_rows<{width}, {dtype}>"], params=key)
    norm = kjit.load_jit("norm", source=SOURCE, entries=["norm_rows<{width}, {dtype}>"], params=[*key, kjit.pdl()])
    return (
        kjit.op(
            scale, "x: {dtype}[rows, {width}] mut, factor: float", args="x, x.stride(0), factor", grid="rows", block=128
        ),
        kjit.op(
            norm,
            "x: {dtype}[rows, {width}], weight: {dtype}[{width}], eps: float = 1e-6 -> y: {dtype}[rows, {width}]",
            args="{x, weight, y, x_stride = x.stride(0), y_stride = y.stride(0), eps}",
            grid="rows",
            block=32,
        ),
    )


def microseconds(calls: dict[str, Callable[[], object]]) -> dict[str, float]:
    times: dict[str, list[float]] = {name: [] for name in calls}
    for _ in range(ROUNDS):
        for name, call in calls.items():
            torch.cuda.synchronize()
            start = time.perf_counter()
            for _ in range(BURST):
                call()
            times[name].append((time.perf_counter() - start) / BURST * 1e6)
    return {name: statistics.median(rounds) for name, rounds in times.items()}


def main() -> None:
    scale_, norm = typed_ops()
    x = torch.randn(ROWS, WIDTH, device="cuda", dtype=torch.bfloat16)
    weight, y = torch.randn_like(x[0]), torch.empty_like(x)

    def triton_norm(out: Any) -> Any:
        norm_rows[(x.shape[0],)](x, weight, out, x.stride(0), out.stride(0), 1e-6, x.shape[1])
        return out

    cases: dict[str, dict[str, Callable[[], Any]]] = {
        "Scale in place": {
            "typed": lambda: scale_(x, -1.0),
            "Triton": lambda: scale_rows[(x.shape[0],)](x, x.stride(0), -1.0, x.shape[1]),
        },
        "RMSNorm into a tensor": {
            "typed": lambda: norm(x, weight, y=y),
            "Triton": lambda: triton_norm(y),
            "built-in": lambda: kjit.rmsnorm(x, weight, y),
        },
        "RMSNorm, allocating": {
            "typed": lambda: norm(x, weight),
            "Triton": lambda: triton_norm(torch.empty_like(x)),
            "built-in": lambda: kjit.rmsnorm(x, weight),
        },
    }
    for call in cases["Scale in place"].values():
        expected = -x
        call()
        torch.testing.assert_close(x, expected)
    for call in cases["RMSNorm, allocating"].values():
        torch.testing.assert_close(call(), torch.nn.functional.rms_norm(x, [WIDTH], weight, 1e-6))

    print(f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}, Triton {triton.__version__}\n")
    print("| Call, in µs | Typed op | Triton | Built-in | Triton / typed | Typed / built-in |\n" + "|---" * 6 + "|")
    for name, calls in cases.items():
        cost = microseconds(calls)
        typed, peer, builtin = cost["typed"], cost["Triton"], cost.get("built-in")
        own, ratio = (f"{builtin:.2f}", f"{typed / builtin:.2f}x") if builtin else ("-", "-")
        print(f"| {name} | {typed:.2f} | {peer:.2f} | {own} | {peer / typed:.2f}x | {ratio} |")


if __name__ == "__main__":
    main()
