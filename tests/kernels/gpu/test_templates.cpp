// Users' own templates, and the kinds of launch that only a GPU can vouch for.

#include <bit>
#include <numeric>
#include <vector>

#include "kernels/gpu/late_producer.hpp"
#include "support/catch.hpp"

namespace kjit::testing {
namespace {

constexpr const char* kPeekSource = R"(
#include <kjit/prelude.cuh>

__global__ void peek(const int* from, int* to, bool waits) {
  if (waits) kjit::pdl_wait();
  *to = *static_cast<const volatile int*>(from);
}
)";

constexpr const char* kScaleSource = R"(
#include <cuda_bf16.h>

template <int kWidth, class T>
__global__ void scale_rows(T* rows, float factor) {
  T& element = rows[blockIdx.x * kWidth + threadIdx.x];
  element = __hmul(element, __float2bfloat16(factor));
}
)";

constexpr const char* kClusterSource = R"(
__global__ void read_neighbour(int* out) {
  __shared__ int own;
  own = 100 + blockIdx.x;
  __cluster_barrier_arrive();
  __cluster_barrier_wait();
  const unsigned next = (__clusterRelativeBlockRank() + 1) % __clusterSizeInBlocks();
  out[blockIdx.x] = *static_cast<int*>(__cluster_map_shared_rank(&own, next));
  __cluster_barrier_arrive();
  __cluster_barrier_wait();
}
)";

constexpr const char* kReverseSource = R"(
template <int kThreads>
__global__ void reverse(int* values, int count) {
  extern __shared__ int staged[];
  for (int at = threadIdx.x; at < count; at += kThreads) staged[at] = values[at];
  __syncthreads();
  for (int at = threadIdx.x; at < count; at += kThreads) values[at] = staged[count - 1 - at];
}
)";

constexpr std::int64_t kStale = 11;
constexpr std::int64_t kFresh = 22;

/// What a kernel reads from a word that its predecessor changes late.
std::int64_t peek_after_late_write(Runtime& runtime, bool in_graph, bool waits) {
  static const Template kPeek({.name = "peek", .source = kPeekSource, .entries = {"peek"}, .params = {pdl()}});
  Arena arena;
  const Tensor word = arena.integers("word", int32, std::vector{kStale});
  const gpu::Buffer seen(rig().device, sizeof(int));
  const auto peek = [&] { runtime.kernel(kPeek()).launch({.stream = rig().stream}, word, seen.data(), waits); };
  arena.upload();
  peek();
  arena.set_integers(word, std::vector{kFresh});
  after_late_upload(arena, in_graph, peek);
  return seen.download<int>().at(0);
}

/// For numbers that a bf16 holds exactly.
std::uint16_t bf16_bits(float value) { return static_cast<std::uint16_t>(std::bit_cast<std::uint32_t>(value) >> 16U); }

}  // namespace

// The control for every test that uses the late producer: it shows that a missing wait would be seen.
TEST_CASE("a PDL kernel sees stale data unless it waits", "[templates][pdl][sm90]") {
  Runtime& runtime = sm90_rig().runtime;
  const bool in_graph = GENERATE(false, true);
  CAPTURE(in_graph);
  CHECK(peek_after_late_write(runtime, in_graph, true) == kFresh);
  CHECK(peek_after_late_write(runtime, in_graph, false) == kStale);
}

TEST_CASE("with PDL off a kernel starts only after its predecessor", "[templates][pdl][sm90]") {
  Config config = sm90_rig().config;
  config.pdl = false;
  Runtime runtime(config);
  CHECK(peek_after_late_write(runtime, false, false) == kFresh);
}

TEST_CASE("a template that includes cuda_bf16.h runs", "[templates]") {
  Rig& on = rig();
  const Template& scale = on.runtime.add({.name = "scale",
                                          .source = kScaleSource,
                                          .entries = {"scale_rows<{width}, {dtype}>"},
                                          .params = {integer("width"), dtype("dtype")}});
  std::vector<std::uint16_t> values;
  std::vector<std::uint16_t> tripled;
  for (int value = -64; value < 64; ++value) {
    values.push_back(bf16_bits(static_cast<float>(value)));
    tripled.push_back(bf16_bits(static_cast<float>(3 * value)));
  }
  const gpu::Buffer rows(on.device, values);
  on.runtime.kernel(scale(32, bf16))
      .launch({.grid = 4, .block = 32, .stream = on.stream}, Tensor::dense(rows.data(), bf16, {4, 32}), 3.0F);
  CHECK(rows.download<std::uint16_t>() == tripled);
}

TEST_CASE("the blocks of a cluster read each other's shared memory", "[templates][sm90][sanitizer]") {
  Rig& on = sm90_rig();
  static const Template& ring =
      on.runtime.add({.name = "ring", .source = kClusterSource, .entries = {"read_neighbour"}});
  const int size = GENERATE(2, 8);
  const Kernel kernel = on.runtime.kernel(ring());
  const Launch launch{.grid = 3 * size, .block = 1, .cluster = size, .stream = on.stream};
  // On Thor and later GPUs the query advises against clusters, but a launch may use them all the same.
  const int sm = on.gpu.target.sm;
  CHECK((kernel.max_clusters(launch) > 0) == (sm < 110 && sm != 101));

  std::vector<int> expected;
  expected.reserve(3 * static_cast<std::size_t>(size));
  for (int block = 0; block < 3 * size; ++block) expected.push_back(100 + block / size * size + (block + 1) % size);
  const gpu::Buffer out(on.device, std::vector<int>(expected.size()));
  kernel.launch(launch, out.data());
  CHECK(out.download<int>() == expected);
}

TEST_CASE("every module can use all the shared memory that the GPU has", "[templates][sanitizer]") {
  Rig& on = rig();
  const Template& reverse = on.runtime.add(
      {.name = "reverse", .source = kReverseSource, .entries = {"reverse<{threads}>"}, .params = {integer("threads")}});
  const auto bytes = static_cast<std::size_t>(on.gpu.max_shared_bytes);
  REQUIRE(bytes > 48 * 1024);
  std::vector<int> values(bytes / sizeof(int));
  std::iota(values.begin(), values.end(), 0);
  for (const int threads : {256, 1024}) {
    const gpu::Buffer buffer(on.device, values);
    on.runtime.kernel(reverse(threads))
        .launch({.block = threads, .shared_bytes = bytes, .stream = on.stream}, buffer.data(),
                static_cast<int>(values.size()));
    const std::vector<int> found = buffer.download<int>();
    CAPTURE(threads);
    CHECK(found == std::vector(values.rbegin(), values.rend()));
  }
}

}  // namespace kjit::testing
