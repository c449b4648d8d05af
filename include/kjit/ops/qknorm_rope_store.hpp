#pragma once

#include <cstdint>
#include <optional>

#include "kjit/export.h"
#include "kjit/ops/options.hpp"
#include "kjit/runtime.hpp"
#include "kjit/tensor.hpp"

namespace kjit::ops {

/// q, k, the weights, cos_sin_cache and positions are as for `qknorm_rope`, and the caches and indices as for
/// `store_cache`. k and v may each be left out, with its cache; without both, so may the indices.
struct QknormRopeStoreArgs {
  Tensor q;
  Tensor k{};
  Tensor v{};                        ///< Shaped like k. It is only read.
  std::optional<Tensor> q_weight{};  ///< Unused with Norm::kNone.
  std::optional<Tensor> k_weight{};
  Tensor cos_sin_cache;
  Tensor positions;
  Tensor k_cache{};
  Tensor v_cache{};
  Tensor indices{};
  bool is_neox = true;
  Norm norm = Norm::kRms;
  float eps = 1e-6F;
  /// q's dtype, fp8_e4m3 or fp8_e5m2. It defaults to the caches' dtype; name it for fp8 that is held as uint8.
  std::optional<DType> kv_dtype{};
  Scale k_scale = 1.0F;  ///< Only an fp8 cache takes any other.
  Scale v_scale = 1.0F;
  SlotOptions slots{};  ///< A padding token is still normalized and rotated in place.
  std::int64_t head_dim = 0;
  std::int64_t rope_dim = 0;
  Arithmetic arithmetic = Arithmetic::kKjit;
};

struct QknormRopeStoreKey {
  std::int64_t head_dim = 0;
  std::int64_t rope_dim = 0;
  bool is_neox = true;
  DType dtype = bf16;
  std::optional<DType> kv_dtype{};  ///< Defaults to `dtype`.
  Norm norm = Norm::kRms;
  Arithmetic arithmetic = Arithmetic::kKjit;
};

/// Normalizes and rotates q and k in place, and stores k and v in the caches, in one launch.
KJIT_API void qknorm_rope_store(Runtime& runtime, const QknormRopeStoreArgs& args, Stream stream);

KJIT_API Support can_use_qknorm_rope_store(Runtime& runtime, const QknormRopeStoreKey& key,
                                           std::optional<Target> target = {});

/// Parameters: those of QknormRopeStoreKey in order, with pdl before arithmetic.
KJIT_API const Template& qknorm_rope_store_template();

}  // namespace kjit::ops
