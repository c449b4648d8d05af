#pragma once

// Calls of the ops on random data, each with a reference on the host. `selftest` runs one and verifies it, and `bench`
// goes on to time it. They launch no kernel but the op's own, so they need no compiler when the cache is warm.
//
// A shape's `bytes` is what one launch reads, or the mean of that and what it writes for an op that writes as much.

#include <cstdint>
#include <memory>
#include <optional>

#include "cli/rig.hpp"
#include "kjit/ops/qknorm_rope_store.hpp"

namespace kjit::cli {

/// One or more sets of arguments, at addresses of their own.
class Workload {
 public:
  Workload() = default;
  Workload(const Workload&) = delete;
  Workload& operator=(const Workload&) = delete;
  virtual ~Workload() = default;

  /// On the rig's stream.
  virtual void launch(std::int64_t set) const = 0;
  /// Call it once set 0 has been launched, and nothing else. It throws, naming the first wrong output.
  virtual void verify() const = 0;
};

/// store_cache, or store_kv_index if there are index heads. The rows are views into one projection.
struct StoreShape {
  std::int64_t tokens = 100;
  std::int64_t row_bytes = 2048;
  std::int64_t index_heads = 0;  ///< 1 for idx_k, and 2 for idx_v as well.
  std::int64_t head_bytes = 256;
  std::int64_t lead = 0;  ///< Bytes of something else at the start of each row of the projection.
  DType index_dtype = int64;
  bool padded = false;  ///< The first token's slot is negative, and the last one's is reserved.

  Spec spec() const;
  std::int64_t bytes() const { return tokens * (2 * row_bytes + index_heads * head_bytes); }
  std::unique_ptr<Workload> make(Rig& rig, std::int64_t sets) const;
};

/// qknorm_rope, or qknorm_rope_store if there is a kv_dtype. q, k and v are views into one projection.
struct RopeShape {
  std::int64_t tokens = 33;
  std::int64_t q_heads = 32;
  std::int64_t kv_heads = 8;
  std::int64_t head_dim = 128;
  std::int64_t rope_dim = head_dim;
  bool is_neox = true;
  DType dtype = bf16;
  std::optional<DType> kv_dtype{};
  ops::Norm norm = ops::Norm::kRms;
  std::int64_t lead = 0;  ///< As for a store, in elements.
  DType index_dtype = int64;
  bool padded = false;

  Spec spec() const;
  std::int64_t bytes() const;
  std::unique_ptr<Workload> make(Rig& rig, std::int64_t sets) const;
};

/// Version 2 runs with a plan, which is made once and verified too.
struct TopkShape {
  int version = 2;
  std::int64_t k = 512;
  std::int64_t rows = 4;
  std::int64_t width = 4096;
  std::int64_t page_size = 64;
  bool ragged =
      false;          ///< The lengths are negative, below k, past the width, then random. Otherwise all are the width.
  bool tied = false;  ///< The scores are normal, and this rounds them to whole numbers.
  bool sorted = false;  ///< It also asks for the raw indices.

  Spec spec() const;
  std::int64_t bytes() const { return rows * width * size_of(fp32); }
  std::unique_ptr<Workload> make(Rig& rig, std::int64_t sets) const;
};

}  // namespace kjit::cli
