#pragma once

#include <cstdint>
#include <optional>

#include "kjit/export.h"
#include "kjit/ops/slots.hpp"
#include "kjit/runtime.hpp"
#include "kjit/tensor.hpp"

namespace kjit::ops {

/// Rows, caches and indices are as for `store_cache`. The rows of k and v hold `num_kv_heads` heads, and the index rows
/// hold one.
struct StoreKvIndexArgs {
  Tensor k{};
  Tensor v;
  Tensor k_cache{};
  Tensor v_cache;
  Tensor idx_k;
  Tensor idx_k_cache;
  std::optional<Tensor> idx_v{};
  std::optional<Tensor> idx_v_cache{};  ///< Unused without idx_v.
  Tensor indices;
  SlotOptions slots{};
  std::int64_t num_kv_heads = 0;  ///< If not 0, what k's rows must hold.
  std::int64_t head_bytes = 0;    ///< If not 0, what idx_k's rows must measure.
};

/// Stores k, v, idx_k and perhaps idx_v in their caches at the same slots, in one launch.
KJIT_API void store_kv_index(Runtime& runtime, const StoreKvIndexArgs& args, Stream stream);

KJIT_API Support can_use_store_kv_index(Runtime& runtime, std::int64_t head_bytes, std::optional<Target> target = {});

/// Parameters: head_bytes, pdl.
KJIT_API const Template& store_kv_index_template();

}  // namespace kjit::ops
