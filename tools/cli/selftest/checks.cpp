// What `selftest` runs. Every spec here is in its op's common set, so a cache filled by a bare `kjit prewarm` serves.

#include "cli/selftest/selftest.hpp"
#include "cli/workloads/workloads.hpp"

namespace kjit::cli {
namespace {

template <class Shape>
Check check(const std::string& name, const Shape& shape, bool in_graph = false) {
  return {name, shape.spec(), [=](Rig& rig) {
            const std::unique_ptr<Workload> workload = shape.make(rig, 1);
            const auto launch = [&] { workload->launch(0); };
            if (in_graph) {
              // The driver frees a graph only once it has run.
              gpu::Graph(rig.device, rig.stream, launch).replay(rig.stream);
            } else {
              launch();
            }
            rig.stream.synchronize();
            workload->verify();
          }};
}

template <class Shape>
Check graph_check(const Shape& shape) {
  return check("replayed from a CUDA graph", shape, true);
}

std::vector<Check> store_checks(std::int64_t index_heads) {
  return {
      check("one token", StoreShape{.tokens = 1, .index_heads = index_heads}),
      check("a batch with int32 slots", StoreShape{.tokens = 257, .index_heads = index_heads, .index_dtype = int32}),
      check("views that are only 2-byte aligned", StoreShape{.tokens = 17, .index_heads = index_heads, .lead = 2}),
      check("padding slots are skipped", StoreShape{.index_heads = index_heads, .padded = true}),
      graph_check(StoreShape{.index_heads = index_heads})};
}

std::vector<Check> store_kv_index_checks() {
  std::vector<Check> checks = store_checks(1);
  checks.push_back(check("both index heads", StoreShape{.index_heads = 2}));
  return checks;
}

std::vector<Check> qknorm_rope_checks() {
  return {check("one token", RopeShape{.tokens = 1}),
          check("a batch with int32 positions", RopeShape{.tokens = 257, .index_dtype = int32}),
          check("interleaved pairs in fp16", RopeShape{.head_dim = 64, .is_neox = false, .dtype = fp16}),
          check("half of each head rotated", RopeShape{.rope_dim = 64}),
          check("views that are only 2-byte aligned", RopeShape{.lead = 1}),
          graph_check(RopeShape{})};
}

std::vector<Check> qknorm_rope_store_checks() {
  return {check("one token", RopeShape{.tokens = 1, .kv_dtype = bf16}),
          check("a batch with int32 slots", RopeShape{.tokens = 257, .kv_dtype = bf16, .index_dtype = int32}),
          check("a scaled fp8 cache", RopeShape{.kv_dtype = fp8_e4m3}),
          check("no norm", RopeShape{.kv_dtype = bf16, .norm = ops::Norm::kNone}),
          check("Gemma's norm", RopeShape{.rope_dim = 64, .kv_dtype = bf16, .norm = ops::Norm::kGemma}),
          check("views that are only 2-byte aligned", RopeShape{.kv_dtype = fp8_e4m3, .lead = 1}),
          check("padding slots are skipped", RopeShape{.kv_dtype = bf16, .padded = true}),
          graph_check(RopeShape{.kv_dtype = bf16})};
}

/// The long rows outnumber the multiprocessors, so each has one block. The few are shared among clusters.
std::vector<Check> topk_checks(int version, std::int64_t k) {
  return {
      check("short rows", TopkShape{.version = version, .k = k}),
      check("long rows", TopkShape{.version = version, .k = k, .rows = 160, .width = 40000, .ragged = true}),
      check("few long rows", TopkShape{.version = version, .k = k, .rows = 2, .width = 262144}),
      check("equal scores go to the lower position",
            TopkShape{.version = version, .k = k, .width = 65536, .tied = true}),
      check("sorted, with raw indices, odd pages and lengths out of range",
            TopkShape{
                .version = version, .k = k, .rows = 6, .width = 9001, .page_size = 3, .ragged = true, .sorted = true}),
      graph_check(TopkShape{.version = version, .k = k, .width = 65536})};
}

}  // namespace

std::vector<OpChecks> all_checks() {
  return {{"store_cache", store_checks(0)},      {"store_kv_index", store_kv_index_checks()},
          {"qknorm_rope", qknorm_rope_checks()}, {"qknorm_rope_store", qknorm_rope_store_checks()},
          {"topk_v1", topk_checks(1, 512)},      {"topk_v2", topk_checks(2, 2048)}};
}

}  // namespace kjit::cli
