#pragma once

#include <cstdint>
#include <string>

#include "kjit/ops/store_kv_index.hpp"
#include "workloads/ops/store_cache.hpp"

namespace kjit::workloads {

inline void expect_stored(Arena& arena, const ops::StoreKvIndexArgs& args) {
  expect_rows_stored(arena, args.k, args.k_cache, args.indices, args.slots);
  expect_rows_stored(arena, args.v, args.v_cache, args.indices, args.slots);
  expect_rows_stored(arena, args.idx_k, args.idx_k_cache, args.indices, args.slots);
  if (args.idx_v && args.idx_v_cache)
    expect_rows_stored(arena, *args.idx_v, *args.idx_v_cache, args.indices, args.slots);
}

struct IndexStoreCase : StoreCase {
  std::int64_t head_bytes = 256;
  bool with_idx_v = false;

  Spec spec() const { return ops::store_kv_index_template()(head_bytes); }  // NOLINT(*-shadowing-base-method)
};

class IndexStoreCall : public Workload {
 public:
  explicit IndexStoreCall(const IndexStoreCase& description) : Workload(Arena::Memory::kDevice), case_(description) {
    const Tensor projection = arena.tensor("projection", uint8, {case_.tokens, case_.lead + token_bytes()});
    std::int64_t taken = case_.lead;
    const auto add = [&](const char* cache_name, std::int64_t width, auto& rows, auto& cache) {
      rows = columns(projection, std::exchange(taken, taken + width), width);
      cache = arena.tensor(cache_name, uint8, {case_.cache_rows(), width});
    };
    add("k_cache", case_.row_bytes, args_.k, args_.k_cache);
    add("v_cache", case_.row_bytes, args_.v, args_.v_cache);
    add("idx_k_cache", case_.head_bytes, args_.idx_k, args_.idx_k_cache);
    if (case_.with_idx_v) add("idx_v_cache", case_.head_bytes, args_.idx_v, args_.idx_v_cache);
    args_.indices = arena.integers("indices", case_.index_dtype, case_.slots(0));
    args_.slots = case_.options();
  }

  void refill(std::uint64_t seed) override {
    arena.scramble(args_.k);
    arena.set_integers(args_.indices, case_.slots(seed));
  }
  std::int64_t bytes() const override { return case_.tokens * token_bytes(); }

 private:
  std::int64_t token_bytes() const { return 2 * case_.row_bytes + (case_.with_idx_v ? 2 : 1) * case_.head_bytes; }
  void call(Runtime& runtime) const override { ops::store_kv_index(runtime, args_, rig().stream); }
  std::string expect() override {
    expect_stored(arena, args_);
    return {};
  }

  IndexStoreCase case_;
  ops::StoreKvIndexArgs args_;
};

inline Suite store_kv_index_suite() {
  const IndexStoreCase both{{.row_bytes = 1024}, 256, true};
  Suite suite{store_checks<IndexStoreCall, IndexStoreCase>(), Limit::kCopy};
  suite.checks.push_back(case_of<IndexStoreCall>("both index heads", both));
  add_batches<IndexStoreCall>(suite.timed, "head_bytes=256 heads=4+4+1+1", both);
  return suite;
}

}  // namespace kjit::workloads
