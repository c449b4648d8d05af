// The grids of the ops that are timed through a workload.

#include <fmt/core.h>

#include "cli/bench/bench.hpp"
#include "cli/workloads/workloads.hpp"

namespace kjit::cli {
namespace {

struct Limit {
  const char* name;
  Seconds (Meter::*time)(const gpu::Buffer& inputs, std::int64_t sets);
};

constexpr Limit kCopy{"device copy", &Meter::copy_time};
constexpr Limit kInPlace{"in-place pass", &Meter::in_place_time};
constexpr Limit kRead{"plain read", &Meter::read_time};

template <class Shape>
BenchCase bench_case(const std::string& label, const Shape& shape, const Limit& limit) {
  return {label, [=](Meter& meter) -> Timing {
            const std::int64_t sets = Meter::sets(shape.bytes());
            const std::unique_ptr<Workload> workload = shape.make(meter.rig(), sets);
            workload->launch(0);
            meter.rig().stream.synchronize();
            workload->verify();
            return {meter.launch_time(sets, [&](std::int64_t set) { workload->launch(set); }),
                    (meter.*limit.time)(meter.random_buffer(sets * shape.bytes()), sets)};
          }};
}

template <class Shape>
void add_batches(OpBench& bench, const char* label, Shape shape, const Limit& limit) {
  for (const std::int64_t tokens : {1, 32, 256, 4096}) {
    shape.tokens = tokens;
    bench.cases.push_back(bench_case(fmt::format("{} tokens={}", label, tokens), shape, limit));
  }
}

}  // namespace

OpBench store_kv_index_bench() {
  OpBench bench{.kernel = "store_kv_index", .limit = kCopy.name, .typical = "head_bytes=256"};
  add_batches(bench, "head_bytes=256 heads=4+4+1+1", StoreShape{.row_bytes = 1024, .index_heads = 2}, kCopy);
  return bench;
}

OpBench qknorm_rope_bench() {
  OpBench bench{.kernel = "qknorm_rope", .limit = kInPlace.name, .typical = "head_dim=128"};
  add_batches(bench, "head_dim=128 heads=32+8", RopeShape{}, kInPlace);
  add_batches(bench, "head_dim=64 interleaved heads=32+8", RopeShape{.head_dim = 64, .is_neox = false}, kInPlace);
  return bench;
}

OpBench qknorm_rope_store_bench() {
  OpBench bench{.kernel = "qknorm_rope_store", .limit = kInPlace.name, .typical = "head_dim=128"};
  add_batches(bench, "head_dim=128 heads=32+8 bf16", RopeShape{.kv_dtype = bf16}, kInPlace);
  add_batches(bench, "head_dim=128 heads=32+8 fp8", RopeShape{.kv_dtype = fp8_e4m3}, kInPlace);
  return bench;
}

OpBench topk_bench(int version) {
  const std::int64_t k = version == 1 ? 512 : 2048;
  OpBench bench{
      .kernel = fmt::format("topk_v{}", version), .limit = kRead.name, .typical = version == 1 ? "topk=512" : ""};
  for (const std::int64_t rows : {1, 128}) {
    for (const std::int64_t width : {4096, 32768, 262144}) {
      bench.cases.push_back(bench_case(fmt::format("k={} rows={} length={}", k, rows, width),
                                       TopkShape{.version = version, .k = k, .rows = rows, .width = width}, kRead));
    }
  }
  return bench;
}

}  // namespace kjit::cli
