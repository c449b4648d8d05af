"""Typed ops on a real GPU, against PyTorch."""

import os

import pytest

torch = pytest.importorskip("torch")
if os.environ.get("KJIT_TEST_FAKE_CUDA") or not torch.cuda.is_available():
    pytest.skip("needs a GPU and its real driver", allow_module_level=True)

import kjit

AFFINE = """
#include <kjit/prelude.cuh>
template <class T> struct Params {
  char tag;
  const T* __restrict__ x;
  struct { long stride; int rows; } shape;
  const float* bias;
  T factor;
  float* y;
};
template <int kWidth, class T, bool kBiased> __global__ void affine(const __grid_constant__ Params<T> p) {
  for (int i = threadIdx.x; i < kWidth; i += blockDim.x) {
    const float scaled = float(p.x[blockIdx.x * p.shape.stride + i]) * float(p.factor);
    p.y[blockIdx.x * kWidth + i] = kBiased ? scaled + p.bias[i] : scaled;
  }
}
template <int kWidth, class T> __global__ void scale_rows(T* x, long stride, float factor) {
  T* row = x + blockIdx.x * stride;
  for (int i = threadIdx.x; i < kWidth; i += blockDim.x) row[i] = T(float(row[i]) * factor);
}
"""
KEY = [kjit.integer("width"), kjit.dtype("dtype")]


@pytest.fixture(scope="module")
def scale_():
    template = kjit.load_jit("scale", source=AFFINE, entries=["scale_rows<{width}, {dtype}>"], params=KEY)
    signature = "x: {dtype}[rows, {width}] mut, factor: float"
    return kjit.op(template, signature, args="x, x.stride(0), factor", grid="rows", block=128)


@pytest.fixture(scope="module")
def affine():
    entries, params = ["affine<{width}, {dtype}, {biased}>"], [*KEY, kjit.boolean("biased")]
    return kjit.op(
        kjit.load_jit("affine", source=AFFINE, entries=entries, params=params),
        "x: {dtype}[rows..., {width}], factor: float, bias: fp32[{width}] optional pinned -> y: fp32[rows..., {width}]",
        values="biased = present(bias)",
        args="{y, x, factor, bias, shape = {rows, stride = x.stride(0)}, ...}",
        grid="rows",
        block=64,
    )


def sliced(*leading, dtype=torch.bfloat16):
    return torch.randn(*leading, 300, device="cuda").to(dtype)[..., 100:200]


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16, torch.float32])
@pytest.mark.parametrize("place", [None, torch.Tensor.cuda, torch.Tensor.pin_memory])
def test_a_struct_is_filled_and_an_output_allocated(affine, dtype, place):
    x, bias = sliced(3, 5, dtype=dtype), place and place(torch.randn(100))
    expected = x.float() * 0.25 + (bias.cuda() if place else 0)
    assert torch.equal(affine(x, 0.25, bias), expected)


def test_pageable_memory_is_refused(affine):
    with pytest.raises(ValueError, match="affine: bias is on the host, but is not pinned"):
        affine(sliced(2), 1, torch.randn(100))


def test_a_first_call_is_captured_with_its_output(affine, scale_):
    x = torch.randn(4, 72, device="cuda")
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        y = affine(x, 2)
        scale_(y, 4)
    for _ in range(2):
        x.normal_()
        graph.replay()
        assert torch.equal(y, x * 8)


@pytest.mark.parametrize("options", [{"dynamic": True}, {"mode": "reduce-overhead"}], ids=str)
def test_inductor_runs_both_kinds_of_op(affine, scale_, options):
    def step(x, bias):
        y = affine(x + 1, 0.5, bias=bias)
        scale_(y, 2.0)
        return y - 1

    torch._dynamo.reset()
    compiled = torch.compile(step, fullgraph=True, **options)
    for rows in 3, 3, 3, 6:
        x, bias = sliced(rows, dtype=torch.float32), torch.randn(100, device="cuda")
        assert torch.equal(compiled(x, bias), ((x + 1) * 0.5 + bias) * 2 - 1)


def test_a_cooperative_op_fills_the_gpu():
    source = """
        #include <cooperative_groups.h>
        __global__ void count(int* blocks, int* seen) {
          if (threadIdx.x == 0) atomicAdd(blocks, 1);
          cooperative_groups::this_grid().sync();
          if (threadIdx.x == 0) atomicAdd(seen, *(volatile int*)blocks == gridDim.x);
        }"""
    template = kjit.load_jit("count", source=source, entries=["count"])
    signature, launch = "blocks: int32[] mut, seen: int32[] mut", {"grid": "gpu.resident_blocks", "block": 256}
    counts = torch.zeros(2, dtype=torch.int32, device="cuda")
    kjit.op(template, signature, args="blocks, seen", cooperative=True, **launch)(counts[0], counts[1])
    assert counts.tolist() == [template().resident_blocks(block=256)] * 2


def test_a_tensor_map_in_a_struct_loads_tiles():
    if torch.cuda.get_device_capability() < (9, 0):
        pytest.skip("TMA needs sm_90")
    source = r"""
        #include <cuda.h>
        struct Params { float* y; CUtensorMap map; };
        __global__ void tiles(const __grid_constant__ Params p) {
          __shared__ alignas(128) float tile[8 * 32];
          __shared__ unsigned long long barrier;
          const unsigned to = __cvta_generic_to_shared(tile), done = __cvta_generic_to_shared(&barrier);
          if (threadIdx.x == 0) {
            asm volatile("mbarrier.init.shared.b64 [%0], 1; fence.proxy.async;"
                         "mbarrier.arrive.expect_tx.shared.b64 _, [%0], 1024;"
                         "cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes"
                         " [%1], [%2, {%3, %4}], [%0];"
                         "{ .reg .pred p; WAIT: mbarrier.try_wait.parity.shared.b64 p, [%0], 0; @!p bra WAIT; }"
                         ::"r"(done), "r"(to), "l"(&p.map), "r"(0), "r"(blockIdx.x * 8) : "memory");
          }
          __syncthreads();
          p.y[blockIdx.x * 256 + threadIdx.x] = tile[threadIdx.x];
        }"""
    template = kjit.load_jit("tiles", source=source, entries=["tiles"])
    signature, args = "x: fp32[rows, 32] -> y: fp32[rows, 32]", "{map = tensor_map(x, [8, 32]), y}"
    op = kjit.op(template, signature, args=args, grid="rows // 8", block=256, require="rows % 8 == 0")
    x = torch.randn(24, 96, device="cuda")[:, 32:64]
    assert torch.equal(op(x), x)


def test_the_preludes_microscaling_types_convert_as_the_toolkits_do():
    source = """
        #include <cuda_fp4.h>
        #include <cuda_fp8.h>
        template <class Pair, class Scale> __global__ void convert(const float* x, Pair* q, Scale* s, int* agree) {
          const int i = blockIdx.x;
          const __nv_fp4x2_e2m1 pair(make_float2(x[i], -x[i] / 2));
          __nv_fp8_e8m0 scale;
          scale.__x = __nv_cvt_float_to_e8m0(x[i], __NV_SATFINITE, cudaRoundPosInf);
          q[i] = Pair(x[i], -x[i] / 2);
          s[i] = x[i];
          const float2 back = pair.operator float2();
          const bool same_scale = float(s[i]) == float(scale) || x[i] != x[i];
          agree[i] = (q[i].bits == pair.__x) + 2 * (s[i].bits == scale.__x) + 4 * same_scale +
                     8 * (q[i].low() == back.x && q[i].high() == back.y);
        }"""
    params = [kjit.dtype("q", default="fp4_e2m1x2"), kjit.dtype("s", default="fp8_e8m0")]
    template = kjit.load_jit("convert", source=source, entries=["convert<{q}, {s}>"], params=params, dtypes="prelude")
    signature = "x: fp32[n] -> pairs: {q}[n], scales: {s}[n], agree: int32[n]"
    op = kjit.op(template, signature, args="x, pairs, scales, agree", grid="n", block=1)
    powers = 2.0 ** torch.arange(-149, 128, dtype=torch.float64)
    x = torch.cat([torch.arange(-64, 64) / 8, powers, powers * 1.001, torch.tensor([torch.inf, torch.nan])]).float()
    pairs, scales, agree = op(x.cuda())
    assert (pairs.dtype, scales.dtype) == (torch.float4_e2m1fn_x2, torch.float8_e8m0fnu)
    assert [(value, bits) for value, bits in zip(x.tolist(), agree.tolist(), strict=True) if bits != 15] == []
