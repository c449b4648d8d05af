#include "kjit/ops/store_cache.hpp"

#include <algorithm>

#include "cli/selftest/selftest.hpp"

namespace kjit::cli {
namespace {

/// K and V are views into one projection, whose rows are `lead` bytes of something else, then K, then V.
struct Store {
  std::int64_t tokens = 100;
  std::int64_t k_bytes = 2048;
  std::int64_t v_bytes = 2048;
  std::int64_t lead = 0;
  DType index_dtype = int64;
  bool padded = false;  ///< The first token's slot is negative, and the last one's is reserved.
  bool in_graph = false;

  /// The caches start random and are compared whole, so a stray write fails too.
  void operator()(Rig& rig) const {
    const std::int64_t stride = lead + k_bytes + v_bytes;
    const std::int64_t rows = 2 * tokens + 1;
    const Bytes projection = random_bytes(rig, tokens * stride);
    Bytes k_cache = random_bytes(rig, rows * k_bytes);
    Bytes v_cache = random_bytes(rig, rows * v_bytes);
    std::vector<std::int64_t> slots = rig.distinct_slots(tokens, rows);
    if (padded) slots.front() = -1;

    const gpu::Buffer source(rig.device, projection);
    const gpu::Buffer k_target(rig.device, k_cache);
    const gpu::Buffer v_target(rig.device, v_cache);
    const gpu::Buffer indices = index_dtype == int64
                                    ? gpu::Buffer(rig.device, slots)
                                    : gpu::Buffer(rig.device, std::vector<std::int32_t>(slots.begin(), slots.end()));
    const ops::StoreCacheArgs args{
        .k = Tensor::strided(source.data() + lead, uint8, {tokens, k_bytes}, {stride, 1}),
        .v = Tensor::strided(source.data() + lead + k_bytes, uint8, {tokens, v_bytes}, {stride, 1}),
        .k_cache = Tensor::dense(k_target.data(), uint8, {rows, k_bytes}),
        .v_cache = Tensor::dense(v_target.data(), uint8, {rows, v_bytes}),
        .indices = Tensor::dense(indices.data(), index_dtype, {tokens}),
        .slots = {.reserved_skip_index = padded ? slots.back() : -1, .skip_negative = padded}};
    dispatch(rig, in_graph, [&] { ops::store_cache(rig.runtime, args, rig.stream); });

    for (std::int64_t token = 0; const std::int64_t slot : slots) {
      const auto row = projection.begin() + token++ * stride + lead;
      if (slot < 0 || slot == args.slots.reserved_skip_index) continue;
      std::copy_n(row, k_bytes, k_cache.begin() + slot * k_bytes);
      std::copy_n(row + k_bytes, v_bytes, v_cache.begin() + slot * v_bytes);
    }
    expect_bytes("k_cache", k_target, k_cache);
    expect_bytes("v_cache", v_target, v_cache);
  }
};

}  // namespace

OpChecks store_cache_checks() {
  return {"store_cache",
          {{"one token", Store{.tokens = 1}},
           {"a batch with int32 slots", Store{.tokens = 257, .index_dtype = int32}},
           {"K and V rows of different sizes", Store{.k_bytes = 92, .v_bytes = 512}},
           {"views that are only 2-byte aligned", Store{.tokens = 17, .lead = 2}},
           {"padding slots are skipped", Store{.padded = true}},
           {"replayed from a CUDA graph", Store{.in_graph = true}}}};
}

}  // namespace kjit::cli
