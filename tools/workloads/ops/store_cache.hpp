#pragma once

#include <cstdint>
#include <cstring>
#include <string>
#include <tuple>
#include <vector>

#include "kjit/ops/store_cache.hpp"
#include "workloads/workload.hpp"

namespace kjit::workloads {

/// The host copy of one head of a slot. A cache that is not paged has only head 0.
inline char* cached(Arena& arena, const Tensor& cache, std::int64_t slot, std::int64_t head) {
  return cache.rank == 4 ? arena.host(cache, {slot / cache.shape[1], slot % cache.shape[1], head})
                         : arena.host(cache, {slot});
}

/// The reference for one pair of tensors.
inline void expect_rows_stored(Arena& arena, const Tensor& rows, const Tensor& cache, const Tensor& indices,
                               const ops::SlotOptions& options) {
  if (rows.rank == 0) return;
  const std::int64_t heads = cache.rank == 4 ? cache.shape[2] : 1;
  const std::int64_t bytes = rows.shape[1] * (rows.rank == 3 ? rows.shape[2] : 1) * size_of(rows.dtype) / heads;
  for (std::int64_t token = 0; token < indices.shape[0]; ++token) {
    const std::int64_t slot = arena.integer(indices, {token});
    for (std::int64_t head = 0; head < heads && slot >= 0 && slot != options.reserved_skip_index; ++head) {
      std::memcpy(cached(arena, cache, slot, head), arena.host(rows, {token}) + head * bytes,
                  static_cast<std::size_t>(bytes));
    }
  }
}

inline void expect_stored(Arena& arena, const ops::StoreCacheArgs& args) {
  expect_rows_stored(arena, args.k, args.k_cache, args.indices, args.slots);
  expect_rows_stored(arena, args.v, args.v_cache, args.indices, args.slots);
}

/// The rows are views into one projection.
struct StoreCase {
  std::int64_t tokens = 100;
  std::int64_t row_bytes = 2048;
  std::int64_t lead = 0;  ///< Bytes of something else at the start of each row of the projection.
  DType index_dtype = int64;
  bool padded = false;  ///< The first token's slot is negative, and the last one's is reserved.

  Spec spec() const { return ops::store_cache_template()(row_bytes); }
  std::int64_t cache_rows() const { return tokens + tokens / 4 + 2; }

  ops::SlotOptions options() const { return padded ? ops::SlotOptions{0, cache_rows() - 1, true} : ops::SlotOptions{}; }

  std::vector<std::int64_t> slots(std::uint64_t seed) const {
    std::vector<std::int64_t> slots = Random(seed).distinct(tokens, cache_rows() - 1);
    if (padded) std::tie(slots.front(), slots.back()) = std::pair(-1, cache_rows() - 1);
    return slots;
  }
};

class StoreCall : public Workload {
 public:
  explicit StoreCall(const StoreCase& description) : Workload(Arena::Memory::kDevice), case_(description) {
    const std::int64_t width = case_.row_bytes;
    const Tensor projection = arena.tensor("projection", uint8, {case_.tokens, case_.lead + 2 * width});
    args = {.k = columns(projection, case_.lead, width),
            .v = columns(projection, case_.lead + width, width),
            .k_cache = arena.tensor("k_cache", uint8, {case_.cache_rows(), width}),
            .v_cache = arena.tensor("v_cache", uint8, {case_.cache_rows(), width}),
            .indices = arena.integers("indices", case_.index_dtype, case_.slots(0)),
            .slots = case_.options()};
  }

  void refill(std::uint64_t seed) override {
    arena.scramble(args.k);
    arena.set_integers(args.indices, case_.slots(seed));
  }
  std::int64_t bytes() const override { return 2 * case_.tokens * case_.row_bytes; }

  ops::StoreCacheArgs args;

 private:
  void call(Runtime& runtime) const override { ops::store_cache(runtime, args, rig().stream); }
  std::string expect() override {
    expect_stored(arena, args);
    return {};
  }

  StoreCase case_;
};

/// For either store.
template <class Call, class Description>
std::vector<Case> store_checks() {
  return {case_of<Call>("one token", Description{{.tokens = 1}}),
          case_of<Call>("a batch with int32 slots", Description{{.tokens = 257, .index_dtype = int32}}),
          case_of<Call>("views that are only 2-byte aligned", Description{{.tokens = 17, .lead = 2}}),
          case_of<Call>("padding slots are skipped", Description{{.padded = true}})};
}

inline Suite store_cache_suite() {
  struct Plain : StoreCase {};
  Suite suite{store_checks<StoreCall, Plain>(), Limit::kCopy};
  for (const std::int64_t row_bytes : {256, 2048, 8192}) {
    const std::string name = "row_bytes=" + std::to_string(row_bytes);
    add_batches<StoreCall>(suite.timed, name, StoreCase{.row_bytes = row_bytes});
    suite.timed.push_back(
        case_of<StoreCall>(name + " tokens=16384", StoreCase{.tokens = 16384, .row_bytes = row_bytes}));
  }
  return suite;
}

}  // namespace kjit::workloads
