#include "kernels/gpu/late_producer.hpp"

#include <array>
#include <vector>

namespace kjit::testing {
namespace {

constexpr const char* kSource = R"(
#include <kjit/prelude.cuh>

struct Copy { char* to; const char* from; long bytes; };
struct Copies { Copy each[16]; };

__global__ void write_late(const __grid_constant__ Copies copies, long cycles) {
  kjit::pdl_wait();
  kjit::pdl_trigger();
  for (const long start = clock64(); clock64() - start < cycles;) __nanosleep(1000);
  __threadfence();
  for (const Copy& copy : copies.each) {
    for (long byte = threadIdx.x; byte < copy.bytes; byte += blockDim.x) copy.to[byte] = copy.from[byte];
  }
}
)";

struct Copy {
  char* to;
  const char* from;
  std::size_t bytes;
};

/// Tens of milliseconds: time for a busy host to launch the consumer.
constexpr std::int64_t kDelayCycles = 50'000'000;

}  // namespace

void after_late_upload(const Arena& arena, bool in_graph, const std::function<void()>& consumer) {
  Rig& on = rig();
  static const Template& producer =
      on.runtime.add({.name = "write_late", .source = kSource, .entries = {"write_late"}, .params = {pdl()}});
  const Kernel kernel = on.runtime.kernel(producer());

  std::vector<gpu::Buffer> staged;
  std::array<Copy, 16> copies{};
  for (const Arena::Allocation& allocation : arena.allocations()) {
    const gpu::Buffer& buffer = staged.emplace_back(on.device, allocation.host);
    copies.at(staged.size() - 1) = {allocation.device.get(), buffer.data(), buffer.size()};
  }
  on.device.synchronize();

  const auto chain = [&] {
    kernel.launch({.grid = 1, .block = 512, .stream = on.stream}, copies, kDelayCycles);
    consumer();
  };
  if (in_graph) {
    const gpu::Graph graph(on.device, on.stream, chain);
    graph.replay(on.stream);
    on.device.synchronize();
  } else {
    chain();
    on.device.synchronize();
  }
}

}  // namespace kjit::testing
