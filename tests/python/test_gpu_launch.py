"""The rest of a launch on a real GPU: cooperation, occupancy, variables, TMA, pinned memory and reloading."""

import os
import struct

import pytest

torch = pytest.importorskip("torch")
if os.environ.get("KJIT_TEST_FAKE_CUDA") or not torch.cuda.is_available():
    pytest.skip("needs a GPU and its real driver", allow_module_level=True)

from test_gpu_bindings import green_stream

import kjit

GPU = torch.cuda.get_device_properties(0)
needs_sm90 = pytest.mark.skipif(GPU.major < 9, reason="needs sm_90")

MIRROR = """
#include <cooperative_groups.h>
__global__ void mirror(int* staged, int* out) {
  const auto grid = cooperative_groups::this_grid();
  const int at = grid.thread_rank();
  if (blockIdx.x == 0) __nanosleep(200000);
  staged[at] = at + 1;
  grid.sync();
  out[at] = staged[grid.size() - 1 - at];
}
"""


@pytest.fixture(scope="module")
def mirror():
    return kjit.load_jit("mirror", source=MIRROR, entries=["mirror"], params=[kjit.pdl()])()


@pytest.mark.parametrize("in_graph", [False, True])
@pytest.mark.parametrize("cluster", [1, pytest.param(2, marks=needs_sm90)])
def test_the_largest_resident_grid_syncs_and_one_more_is_refused(mirror, in_graph, cluster):
    blocks = mirror.resident_blocks(block=256, cluster=cluster)
    staged, out = torch.zeros(2, blocks * 256, dtype=torch.int32, device="cuda")

    def launches():
        with pytest.raises(ValueError, match="needs a cooperative launch"):
            mirror.launch(staged, out, grid=blocks, block=256, cluster=cluster)
        with pytest.raises(ValueError, match=f"only {blocks} such blocks"):
            mirror.launch(staged, out, grid=blocks + cluster, block=256, cluster=cluster, cooperative=True)
        mirror.launch(staged, out, grid=blocks, block=256, cluster=cluster, cooperative=True)

    if in_graph:
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            launches()
        graph.replay()
    else:
        launches()
    assert out.tolist() == list(range(blocks * 256, 0, -1))


def test_a_green_contexts_stream_has_a_smaller_resident_grid(mirror):
    whole = mirror.resident_blocks(block=256)
    staged, out = torch.zeros(2, whole * 256, dtype=torch.int32, device="cuda")
    torch.cuda.synchronize()
    with torch.cuda.stream(green_stream(16)):
        blocks = mirror.resident_blocks(block=256)
        assert blocks == 16 * mirror.blocks_per_multiprocessor(block=256)
        with pytest.raises(ValueError, match=f"only {blocks} such blocks"):
            mirror.launch(staged, out, grid=whole, block=256, cooperative=True)
        mirror.launch(staged, out, grid=blocks, block=256, cooperative=True)
        assert out[: blocks * 256].tolist() == list(range(blocks * 256, 0, -1))


def test_occupancy_is_what_the_gpus_limits_give(mirror):
    assert mirror.blocks_per_multiprocessor(block=256) == GPU.max_threads_per_multi_processor // 256
    assert mirror.blocks_per_multiprocessor(block=32, shared_bytes=GPU.shared_memory_per_multiprocessor // 2) == 1
    assert mirror.resident_blocks(block=256) == GPU.multi_processor_count * GPU.max_threads_per_multi_processor // 256


VARIABLES = """
__constant__ float table[4];
static __device__ int calls;
namespace ns { template <int N> __device__ int offsets[N] = {7, 8}; }
__global__ void look_up(float* out) {
  out[threadIdx.x] = table[threadIdx.x] + ns::offsets<2>[threadIdx.x % 2];
  atomicAdd(&calls, 1);
}
"""


@pytest.mark.parametrize("place", ["cuda", "cpu", "pinned"])
def test_variables_are_written_and_read_in_the_streams_order(place):
    spec = kjit.load_jit("variables", source=VARIABLES, entries=["look_up"])()
    assert struct.unpack("2i", spec.read("ns::offsets<2>")) == (7, 8)
    values = torch.arange(4.0).pin_memory() if place == "pinned" else torch.arange(4.0, device=place)
    first, second = torch.zeros(2, 4, device="cuda")
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(50_000_000)
        spec.write("table", values)
        values.fill_(100)
        spec.launch(first, grid=1, block=4)
        spec.write("ns::offsets<2>", struct.pack("i", 20), offset=4)
        spec.launch(second, grid=1, block=4)
        assert struct.unpack("i", spec.read("calls")) == (8,)
    assert (first.tolist(), second.tolist()) == ([7, 9, 9, 11], [7, 21, 9, 23])


def test_a_graph_replays_a_write_from_the_device_and_survives_a_refused_one():
    spec = kjit.load_jit("variables", source=VARIABLES, entries=["look_up"])()
    values, out = torch.zeros(2, 4, device="cuda")
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        spec.write("table", values)
        with pytest.raises(ValueError, match="from host memory in a capture"):
            spec.write("table", bytes(16))
        spec.launch(out, grid=1, block=4)
    values.fill_(10)
    graph.replay()
    assert out.tolist() == [17, 18, 17, 18]


def test_a_kernel_reads_and_writes_pinned_tensors():
    source = "__global__ void twice(const int* in, int* out) { out[threadIdx.x] = 2 * in[threadIdx.x]; }"
    twice = kjit.load_jit("twice", source=source, entries=["twice"])()
    given, out = torch.arange(8, dtype=torch.int32).pin_memory(), torch.zeros(4, dtype=torch.int32).pin_memory()
    with pytest.raises(ValueError, match=r"argument 2 is on the host, .* not pinned"):
        twice.launch(given, torch.zeros(4, dtype=torch.int32), grid=1, block=4)
    twice.launch(given[3:], out, grid=1, block=4)
    torch.cuda.synchronize()
    assert out.tolist() == [6, 8, 10, 12]


TILE = """
#include <cuda.h>
__global__ void load_tile(const __grid_constant__ CUtensorMap map, int x, int y, int z, unsigned bytes, char* out) {
  __shared__ alignas(1024) char tile[8192];
  __shared__ alignas(8) unsigned long long barrier;
  const unsigned to = __cvta_generic_to_shared(tile), flag = __cvta_generic_to_shared(&barrier);
  asm volatile("mbarrier.init.shared.b64 [%0], 1; fence.proxy.async;" ::"r"(flag) : "memory");
  asm volatile("mbarrier.arrive.expect_tx.shared.b64 _, [%0], %1;" ::"r"(flag), "r"(bytes) : "memory");
  asm volatile("cp.async.bulk.tensor.3d.shared::cluster.global.mbarrier::complete_tx::bytes"
               " [%0], [%1, {%2, %3, %4}], [%5];" ::"r"(to), "l"(&map), "r"(x), "r"(y), "r"(z), "r"(flag) : "memory");
  for (int done = 0, tries = 0; !done && tries < 1000; ++tries) {
    asm volatile("{ .reg .pred p; mbarrier.try_wait.parity.shared.b64 p, [%1], 0; selp.b32 %0, 1, 0, p; }"
                 : "=r"(done) : "r"(flag) : "memory");
  }
  for (unsigned at = 0; at < bytes; ++at) out[at] = tile[at];
}
"""


def load_tile(made, corner, shape):
    out = torch.empty(shape, dtype=made.tensor.dtype, device="cuda")
    spec = kjit.load_jit("tile", source=TILE, entries=["load_tile"])()
    spec.launch(made, *reversed(corner), out.nbytes, out, grid=1, block=1)
    return out


@needs_sm90
@pytest.mark.parametrize("dtype", [torch.uint8, torch.bfloat16, torch.float32, torch.int64])
def test_tma_loads_a_tile_of_a_strided_view(dtype):
    x = torch.randint(100, (3, 40, 192), device="cuda").to(dtype)[:, :, 64:128]
    assert torch.equal(load_tile(kjit.tensor_map(x, (2, 8, 16)), (1, 5, 32), (2, 8, 16)), x[1:3, 5:13, 32:48])
    stepped = kjit.tensor_map(x, (1, 8, 16), steps=(1, 2), l2_promotion=128)
    assert torch.equal(load_tile(stepped, (2, 4, 0), (1, 4, 16)), x[2:3, 4:12:2, :16])


@needs_sm90
def test_tma_swizzles_and_fills():
    x = torch.randn(1, 6, 32, device="cuda")
    chunks = load_tile(kjit.tensor_map(x, (1, 8, 32), swizzle=128, nan_fill=True), (0, 0, 0), (8, 8, 4))
    for row in range(6):
        assert torch.equal(chunks[row, [chunk ^ row for chunk in range(8)]].flatten(), x[0, row])
    assert chunks[6:].isnan().all()


def test_a_reload_runs_the_edit_and_a_graph_keeps_the_old_code(tmp_path):
    path = tmp_path / "fill.cuh"
    path.write_text("__global__ void fill(int* out) { *out = 1; }")
    template = kjit.load_jit("fill", file=path, entries=["fill"])
    spec, graph, (old, new) = template(), torch.cuda.CUDAGraph(), torch.zeros(2, 1, dtype=torch.int32, device="cuda")
    with torch.cuda.graph(graph):
        spec.launch(old, grid=1, block=1)
    path.write_text("__global__ void fill(int* out) { *out = 2; }")
    template.reload()
    spec.launch(new, grid=1, block=1)
    graph.replay()
    assert (old.item(), new.item()) == (1, 2)
