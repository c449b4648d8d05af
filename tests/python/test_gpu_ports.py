"""Kernels that were written for nvcc, on other people's headers. See docs/porting.md for the packages."""

import os
from importlib.metadata import PackageNotFoundError, distribution
from pathlib import Path

import pytest

torch = pytest.importorskip("torch")
if os.environ.get("KJIT_TEST_FAKE_CUDA") or not torch.cuda.is_available():
    pytest.skip("needs a GPU and its real driver", allow_module_level=True)

import kjit

PORTS = Path(__file__).with_name("ports")
EXAMPLE = Path(__file__).parents[2] / "docs/examples/porting"
ARCH = torch.cuda.get_device_capability()


def headers(package, folder):
    try:
        return Path(distribution(package).locate_file(folder))
    except PackageNotFoundError:
        return pytest.skip(f"needs: pip install --no-deps {package}")


def port(name, entries, **declaration):
    return kjit.load_jit(name, file=PORTS / f"{name}.cuh", entries=entries, **declaration)


def test_the_manuals_cub_reduction(run_python):
    cccl = headers("nvidia-cuda-cccl", "nvidia/cu13")
    script = f"""
        import runpy, torch
        op = runpy.run_path("{EXAMPLE}/logsumexp.py", run_name="__main__")["logsumexp"]
        for dtype in torch.float16, torch.float32:
            x = (100 * torch.randn(33, 2000, device="cuda")).to(dtype)[:, 7:1008]
            x[1], x[2, 5:] = -torch.inf, -torch.inf
            torch.testing.assert_close(op(x), x.float().logsumexp(dim=1))
        compiled = torch.compile(lambda x: op(x) + 1, fullgraph=True, backend="aot_eager")
        torch.testing.assert_close(compiled(x), x.logsumexp(dim=1) + 1)
        """
    assert "matches" in run_python(script, KJIT_CUDA_PATH=str(cccl)).stdout


def test_cubs_umbrella_header():
    cccl = headers("nvidia-cuda-cccl", "nvidia/cu13/include/cccl")
    kernel = port("cub_sort", ["sort_and_sum<128, 4>"], include_dirs=[cccl])()
    rows = torch.randint(-(10**6), 10**6, [33, 512], dtype=torch.int32, device="cuda")
    expected, sums = rows.sort().values, torch.zeros_like(rows)
    kernel.launch(rows, sums, grid=len(rows), block=128)
    assert torch.equal(rows, expected)
    assert torch.equal(sums, expected.cumsum(dim=1).int())


def test_printf_with_the_formats_of_cinttypes(run_python):
    script = f"""
        import kjit, torch
        torch.zeros(1, device="cuda")
        template = kjit.load_jit("print_integers", file="{PORTS}/print_integers.cuh", entries=["print_integers"])
        template().launch(-(2**40), 2**63 + 1, grid=1, block=1)
        torch.cuda.synchronize()
        """
    widths = [f"{-(2 ** (bits - 1))} {2**bits - 1} {2**bits - 1:x} {bits}" for bits in (8, 16, 32, 64)]
    assert run_python(script).stdout.splitlines() == [*widths, f"{-(2**40)} 1 4 {2**63 + 1}"]


@pytest.mark.skipif(ARCH < (9, 0), reason="needs sm_90")
@pytest.mark.parametrize(("triggers", "waits", "read"), [(True, True, 7), (True, False, 0), (False, True, 7)])
def test_the_runtimes_calls_for_dependent_launch(triggers, waits, read):
    kernels = port("dependent_launch", ["produce", "consume"], params=[kjit.pdl()])()
    handover = torch.zeros(4, dtype=torch.int32, device="cuda")
    kernels.launch(handover.clone(), waits, entry=1, grid=1, block=1)  # Loading a kernel may wait for running ones.
    kernels.launch(handover, triggers, grid=1, block=1)
    kernels.launch(handover, waits, entry=1, grid=1, block=1)
    assert handover.tolist() == [1, triggers, 7, read]


def test_a_grid_wide_sync():
    cccl = headers("nvidia-cuda-cccl", "nvidia/cu13/include/cccl")
    kernel = port("grid_sync", ["subtract_max"], include_dirs=[cccl])()
    blocks = kernel.resident_blocks(block=32)
    x = torch.randn(1_000_003, device="cuda")
    expected, tops = x - x.max(), torch.full([blocks], torch.inf, device="cuda")  # Read too early, they spoil x.
    kernel.launch(x, len(x), tops, grid=blocks, block=32, cooperative=True)
    assert torch.equal(x, expected)


@pytest.mark.skipif(ARCH < (9, 0), reason="needs sm_90")
def test_a_tma_load():
    cccl = headers("nvidia-cuda-cccl", "nvidia/cu13/include/cccl")
    kernel = port("tma_load", ["transpose<32, 64>"], include_dirs=[cccl])()
    x = torch.randn(100, 256, device="cuda")[:, :200]
    y = torch.full([256, 128], torch.nan, device="cuda")
    kernel.launch(kjit.tensor_map(x, box=(32, 64)), y, grid=(4, 4), block=128)
    assert torch.equal(y, torch.nn.functional.pad(x.T, (0, 28, 0, 56)))


@pytest.mark.skipif(ARCH != (9, 0), reason="needs sm_90 itself")
def test_a_cutlass_gemm():
    gemm = port(
        "cutlass_gemm",
        ["prepare", "cutlass::device_kernel<Gemm>"],
        include_dirs=[headers("nvidia-cutlass", "cutlass_library/source/include")],
        options=["-O3", "-std=c++17", "--expt-relaxed-constexpr", "-DNDEBUG"],
        arch_specific=True,
    )()
    for m, n, k in (1024, 512, 2048), (300, 200, 72):
        # With small integers every sum is exact, in any order.
        a, b = (torch.randint(-8, 9, [1, rows, k], device="cuda").bfloat16() for rows in (m, n))
        d = torch.full([m, n], torch.nan, device="cuda")
        params = torch.zeros(4096, dtype=torch.uint8, device="cuda")
        sizes = torch.zeros(3, dtype=torch.int32, device="cuda")
        maps = [kjit.tensor_map(operand, box=(1, 128, 64), swizzle=128) for operand in (a, b)]
        gemm.launch(*maps, d, m, n, k, params, sizes, grid=1, block=1)
        size, block, shared_bytes = sizes.tolist()
        grid = (-(-m // 128), -(-n // 128))
        gemm.launch(bytes(params[:size].tolist()), entry=1, grid=grid, block=block, shared_bytes=shared_bytes)
        assert torch.equal(d.cpu().double(), a[0].cpu().double() @ b[0].cpu().double().T)


@pytest.mark.parametrize(
    ("source", "target"),
    [(torch.bfloat16, torch.float16), (torch.float16, torch.float8_e4m3fn), (torch.float8_e5m2, torch.float32)],
)
def test_flashinfers_vectors(source, target):
    template = port(
        "vec_dtypes",
        ["scale_and_cast<{source}, {target}>"],
        params=[kjit.dtype("source"), kjit.dtype("target")],
        include_dirs=[headers("flashinfer-python", "flashinfer/data/include")],
    )
    x = torch.randn(8000, device="cuda").to(source)
    y = torch.empty_like(x, dtype=target)
    template(source=source, target=target).launch(x, y, len(x), 1.7, grid=8, block=128)
    assert torch.equal(y.float(), (x.float() * 1.7).to(target).float())


def test_infinity_and_nan_survive_fast_math():
    source = """
        #include <cmath>
        __global__ void k(float* y, int n) { y[0] = -INFINITY, y[1] = NAN, y[2] = sqrt(n), y[3] = std::isinf(y[0]); }"""
    y = torch.zeros(4, device="cuda")
    kjit.load_jit("k", source=source, entries=["k"], options=["--use_fast_math"])().launch(y, 49, grid=1, block=1)
    torch.testing.assert_close(y.cpu(), torch.tensor([-torch.inf, torch.nan, 7, 1]), rtol=0, atol=0, equal_nan=True)
