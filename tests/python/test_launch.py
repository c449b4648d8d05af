"""The rest of a launch, on the stand-in driver: cooperation, occupancy, variables, TMA, pinned memory, families."""

import ctypes as c
import struct as packing

import pytest
from stand_in import CPU, CUDA, ExchangeArray, HostBacked, stream_of, struct

import kjit

MULTIPROCESSORS = 132
PINNED, DEVICE = 1, 2
SOURCE = """
#include <cooperative_groups.h>
namespace cg = cooperative_groups;

__constant__ float table[4];
static __device__ int hidden;
namespace ns { template <int N> __device__ short counts[N]; }
namespace { __device__ char unnamed[3]; }
struct Map { alignas(64) char bytes[128]; };

__device__ __noinline__ int wait_for_all(int value) { cg::this_grid().sync(); return value + 1; }
__global__ void syncs(int* p) { cg::this_grid().sync(); *p = 1; }
__global__ void syncs_in_a_call(int* p) { *p = wait_for_all(*p); }
__global__ void asks_first(int* p) { auto grid = cg::this_grid(); if (grid.is_valid()) grid.sync(); *p = 1; }
__global__ void plain(int* p) {
  if (*p < 0) __trap();
  p[cg::this_grid().thread_rank()] = table[*p] + hidden++ + ns::counts<5>[*p]++ + unnamed[*p]++;
}
__global__ void maps(const __grid_constant__ Map, int*) {}
"""
SYNCS, SYNCS_IN_A_CALL, ASKS_FIRST, PLAIN, MAPS = range(5)


@pytest.fixture(scope="module")
def kernel():
    entries = ["syncs", "syncs_in_a_call", "asks_first", "plain", "maps"]
    return kjit.load_jit("rest", source=SOURCE, entries=entries, params=[kjit.pdl()])()


@pytest.mark.parametrize("entry", [SYNCS, SYNCS_IN_A_CALL])
def test_a_kernel_that_syncs_its_grid_is_refused_a_plain_launch(driver, kernel, entry):
    with pytest.raises(ValueError, match="synchronizes its grid, which needs a cooperative launch"):
        kernel.launch(None, grid=2, block=32, entry=entry)
    assert not driver.launches

    kernel.launch(None, grid=2, block=32, entry=entry, cooperative=True)
    kernel.launch(None, grid=2, block=32, entry=entry, cooperative=False)
    assert [(launch.cooperative, launch.pdl) for launch in driver.launches] == [(1, 0), (0, 1)]


@pytest.mark.parametrize("entry", [ASKS_FIRST, PLAIN])
def test_its_neighbours_that_cannot_trap_for_want_of_one_launch_plainly(driver, kernel, entry):
    kernel.launch(None, grid=10**6, block=32, entry=entry)
    assert [launch.cooperative for launch in driver.launches] == [0]


def test_a_grid_sync_is_found_in_a_debug_build_where_nothing_is_inlined(driver):
    debug = kjit.load_jit("debug", source=SOURCE, entries=["syncs"], options=["-G"])()
    with pytest.raises(ValueError, match="needs a cooperative launch"):
        debug.launch(None, grid=2, block=32)


def test_a_cached_kernel_is_still_known_to_sync(driver, run_python):
    script = """
        import pytest, kjit
        source = '__global__ void k() { int r; asm volatile("mov.u32 %0, %%envreg1;" : "=r"(r)); if (!r) __trap(); }'
        with pytest.raises(ValueError, match="cooperative"):
            kjit.load_jit("k", source=source, entries=["k"])().launch(grid=1, block=1)
        print(kjit.stats()["compiles"])
    """
    assert [run_python(script).stdout for _ in range(2)] == ["1\n", "0\n"]


def test_a_cooperative_grid_must_be_resident(driver, kernel):
    kernel.launch(None, grid=(MULTIPROCESSORS, 2), block=1024, cooperative=True)
    for grid in 2 * MULTIPROCESSORS + 1, (1, 53, 5), (2**31 - 1,) * 3:
        with pytest.raises(ValueError, match="only 264 such blocks can be"):
            kernel.launch(None, grid=grid, block=1024, cooperative=True)
    assert len(driver.launches) == 1


def test_occupancy_follows_the_block_shared_memory_and_stream(driver, kernel):
    assert kernel.blocks_per_multiprocessor(block=(16, 16)) == 2048 // 256
    assert kernel.blocks_per_multiprocessor(block=32, shared_bytes=100_000) == 2
    assert [kernel.blocks_per_multiprocessor(block=block) for block in (0, 1025, (2**31 - 1,) * 3)] == [0, 0, 0]
    assert kernel.blocks_per_multiprocessor(block=32, shared_bytes=2**30) == 0
    assert kernel.resident_blocks(block=512) == 4 * MULTIPROCESSORS
    assert kernel.resident_blocks(block=512, cluster=8) == MULTIPROCESSORS // 8 * 8

    driver.library.fake_cuda_green_stream.restype = c.c_void_p
    assert kernel.resident_blocks(block=512, stream=driver.library.fake_cuda_green_stream(0, 16)) == 4 * 16


def test_a_cooperative_launch_asks_for_the_occupancy_once(driver, kernel):
    before = driver.calls("cuOccupancyMaxActiveBlocksPerMultiprocessor")
    for grid in 1, 2, 3:
        kernel.launch(None, grid=grid, block=96, cooperative=True)
    assert driver.calls("cuOccupancyMaxActiveBlocksPerMultiprocessor") == before + 1


@pytest.mark.parametrize(("name", "size"), [("table", 16), ("hidden", 4), ("ns::counts<5>", 10), ("unnamed", 3)])
def test_a_variable_is_found_by_its_name_in_the_source(driver, kernel, name, size):
    value = bytes(range(1, size + 1))
    kernel.write(name, value)
    assert kernel.read(name) == value
    assert kernel.read(name, device=1) == bytes(size)


def test_a_variable_takes_a_tensor_or_a_part(driver, kernel):
    kernel.write("table", HostBacked([1, 2, 3, 4], device=(CUDA, 1)))
    kernel.write("table", c.c_float(9), offset=8, device=1)
    assert packing.unpack("4f", kernel.read("table", device=1)) == (1, 2, 9, 4)
    kernel.write("table", bytes(16), device=1)


@pytest.mark.parametrize(
    ("name", "value", "offset", "problem"),
    [
        ("tabel", bytes(16), None, "no __device__ or __constant__ variable 'tabel'"),
        ("counts<5>", bytes(10), None, "give its namespace too"),
        ("table", bytes(8), None, "table has 16 bytes, not 8"),
        ("table", bytes(8), 12, "table has 16 bytes, too few for 8 at offset 12"),
        ("table", bytes(8), -4, "offset is -4"),
        ("table", ExchangeArray(4, dtype="fp32", strides=[2]), None, "value is not contiguous"),
    ],
)
def test_a_bad_write_changes_nothing(driver, kernel, name, value, offset, problem):
    before = kernel.read("table")
    with pytest.raises(ValueError, match=problem):
        kernel.write(name, value, offset=offset)
    assert kernel.read("table") == before


def test_a_capture_takes_a_write_only_from_the_device(driver, kernel):
    stream, graph, values = c.c_void_p(stream_of(0)), c.c_void_p(), HostBacked([5, 6, 7, 8])
    driver.library.fake_cuda_set_memory_type(c.c_void_p(values.address), DEVICE)
    driver.library.fake_cuda_set_device(0)
    driver.library.cuStreamBeginCapture_v2(stream, 0)
    try:
        kernel.write("table", values)
        with pytest.raises(ValueError, match="cannot write table from host memory in a capture"):
            kernel.write("table", bytes(16), stream=stream.value)
        with pytest.raises(ValueError, match="cannot read table while"):
            kernel.read("table", stream=stream.value)
    finally:
        driver.library.cuStreamEndCapture(stream, c.byref(graph))


def test_a_pinned_tensor_passes_the_address_that_the_gpu_has_for_it(driver, kernel):
    tensor = ExchangeArray(8, dtype="int32", device=(CPU, 0))
    with pytest.raises(ValueError, match=r"argument 1 is on the host, .* and that memory is not pinned"):
        kernel.launch(tensor, grid=1, block=1, entry=PLAIN)
    driver.library.fake_cuda_set_memory_type(c.c_void_p(tensor.address), PINNED)
    kernel.launch(tensor, grid=1, block=1, entry=PLAIN)
    assert driver.only_arguments(c.c_uint64).value == tensor.address | 1 << 56


Five = c.c_uint32 * 5
Encoded = struct(
    address=c.c_uint64,
    **dict.fromkeys(["type", "rank", "swizzle", "promotion", "fill"], c.c_uint32),
    **dict.fromkeys(["shape", "strides", "box", "steps"], Five),
)


def test_a_tensor_map_lists_the_innermost_dimension_first(driver):
    x = ExchangeArray(3, 100, 64, strides=[20000, 192, 1])
    made = kjit.tensor_map(x, (1, 16, 32), swizzle=64, l2_promotion=256, steps=(1, 2), nan_fill=True)
    got = Encoded.from_buffer_copy(made)
    assert (len(made), made.tensor, got.address, got.rank) == (128, x, x.address, 3)
    assert (got.type, got.swizzle, got.promotion, got.fill) == (9, 2, 3, 1)  # as cuda.h numbers them
    assert (got.shape[:3], got.strides[:2]) == ([64, 100, 3], [384, 40000])
    assert (got.box[:3], got.steps[:3]) == ([32, 16, 1], [1, 2, 1])


def test_a_tensor_map_brings_its_device_and_stream_to_a_launch(driver, kernel):
    made = kjit.tensor_map(ExchangeArray(8, 64, device=(CUDA, 1)), (8, 8))
    kernel.launch(made, None, grid=1, block=1, entry=MAPS)
    (launch,) = driver.launches
    assert (launch.device, launch.stream) == (1, stream_of(1))
    assert made in c.string_at(launch.arguments, launch.argument_bytes)
    with pytest.raises(ValueError, match="argument 2 is on cuda:0, but the kernel is on cuda:1"):
        kernel.launch(made, ExchangeArray(1, dtype="int32"), grid=1, block=1, entry=MAPS)


@pytest.mark.parametrize(
    ("tensor", "box", "options", "problem"),
    [
        ({"device": (CPU, 0)}, (8, 8), {}, "on the host"),
        ({"byte_offset": 8}, (8, 8), {}, "address is not a multiple of 16"),
        ({"strides": [1, 64]}, (8, 8), {}, "dimension 0 has a stride of 1 elements"),
        ({"strides": [256, 2]}, (8, 8), {}, "last dimension has stride 2"),
        ({}, (8,), {}, "box has size 0 in dimension 1"),
        ({}, (8, 8, 8), {}, "more dimensions than the tensor's 2"),
        ({}, (257, 8), {}, "box has size 257 in dimension 0"),
        ({"dtype": "fp32"}, (256, 256), {}, "box has 262144 bytes, more than the .* of a block's shared memory"),
        ({}, (8, 4), {}, "row of the box has 8 bytes"),
        ({}, (8, 128), {"swizzle": 128}, "256 bytes, more than the swizzle's 128"),
        ({}, (8, 8), {"swizzle": 16}, "swizzle is 16, expected 0, 32, 64 or 128"),
        ({}, (8, 8), {"steps": (9, 1)}, "step is 9 in dimension 0"),
        ({"dtype": "int32"}, (8, 8), {"nan_fill": True}, "nan_fill needs .* not int32"),
    ],
)
def test_a_tensor_map_names_the_rule_that_is_broken(driver, tensor, box, options, problem):
    with pytest.raises(ValueError, match="tensor_map: .*" + problem):
        kjit.tensor_map(ExchangeArray(64, 128, **tensor), box, **options)


def test_a_family_build_has_the_familys_features_and_serves_its_later_chips(driver, run_python):
    run_python(
        """
        import kjit
        source = '''
            #if __CUDA_ARCH__ >= 1000 && !defined(__CUDA_ARCH_FAMILY_SPECIFIC__)
            #error not a family build
            #endif
            __global__ void k() {}'''
        spec = kjit.load_jit("k", source=source, entries=["k"], family_specific=True, arch_specific=True)()
        assert "-arch=sm_90a " in spec.source(90)
        (built,) = kjit.prewarm([spec], arch="sm_100f")
        if "doesn't know the arch" not in built.error:  # Families came with NVRTC 12.9.
            spec.launch(grid=1, block=1)
            assert spec.inspect().arch == "sm_100f"
        """,
        KJIT_FAKE_CUDA_GPUS="103",
        KJIT_NO_COMPILE="1",
    )
