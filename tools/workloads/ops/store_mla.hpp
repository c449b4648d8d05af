#pragma once

#include "kjit/ops/store_mla.hpp"
#include "workloads/ops/store_cache.hpp"

namespace kjit::workloads {

struct MlaStoreCase : StoreCase {
  std::int64_t nope_bytes = 1024;
  std::int64_t rope_bytes = 128;
  std::int64_t page_size = 0;  ///< 0 for a cache that is a matrix. Pages lie apart.

  Spec spec() const { return ops::store_mla_template()(nope_bytes, rope_bytes); }  // NOLINT(*-shadowing-base-method)
};

class MlaStoreCall : public Workload {
 public:
  explicit MlaStoreCall(const MlaStoreCase& about) : Workload(Arena::Memory::kDevice), case_(about) {
    const auto rows = [&](const char* name, std::int64_t width) {
      return columns(arena.tensor(name, uint8, {about.tokens, about.lead + width}), about.lead, width);
    };
    const std::int64_t width = about.nope_bytes + about.rope_bytes;
    const std::int64_t page = about.page_size;
    args = {.k_nope = rows("k_nope", about.nope_bytes),
            .k_rope = rows("k_rope", about.rope_bytes),
            .cache = page == 0 ? arena.tensor("cache", uint8, {about.cache_rows(), width})
                               : arena.tensor("cache", uint8, {about.cache_rows() / page + 1, page, 1, width},
                                              {(page + 1) * width, width, width, 1}),
            .indices = arena.integers("indices", about.index_dtype, about.slots(0)),
            .slots = about.options()};
  }

  void refill(std::uint64_t seed) override {
    arena.scramble(args.k_nope);
    arena.scramble(args.k_rope);
    arena.set_integers(args.indices, case_.slots(seed));
  }
  std::int64_t bytes() const override { return case_.tokens * (case_.nope_bytes + case_.rope_bytes); }

  ops::StoreMlaArgs args;

 private:
  void call(Runtime& runtime) const override { ops::store_mla(runtime, args, rig().stream); }

  std::string expect() override {
    Tensor second_part = args.cache;
    second_part.data = static_cast<char*>(second_part.data) + case_.nope_bytes;
    expect_rows_stored(arena, args.k_nope, args.cache, args.indices, args.slots);
    expect_rows_stored(arena, args.k_rope, second_part, args.indices, args.slots);
    return {};
  }

  MlaStoreCase case_;
};

inline Suite store_mla_suite() {
  Suite suite{store_checks<MlaStoreCall, MlaStoreCase>(), Limit::kCopy};
  suite.checks.push_back(case_of<MlaStoreCall>("a paged cache", MlaStoreCase{{}, 1024, 128, 16}));
  add_batches<MlaStoreCall>(suite.timed, "nope_bytes=1024 rope_bytes=128", MlaStoreCase{});
  return suite;
}

}  // namespace kjit::workloads
