#pragma once

#include <cstdint>
#include <optional>

#include "kjit/export.h"
#include "kjit/ops/options.hpp"
#include "kjit/runtime.hpp"
#include "kjit/tensor.hpp"

namespace kjit::ops {

struct QknormRopeArgs {
  Tensor q;         ///< fp16 or bf16 `[tokens, q_heads, head_dim]`.
  Tensor k{};       ///< `[tokens, k_heads, head_dim]`. It may be left out, and its weight with it.
  Tensor q_weight;  ///< `[head_dim]`.
  Tensor k_weight{};
  Tensor cos_sin_cache;  ///< fp32 or q's dtype, `[positions, rope_dim]`: in each row the cosines, then the sines.
  Tensor positions;      ///< int32 or int64 `[tokens]`.
  bool is_neox = true;   ///< Pairs are `(j, j + rope_dim / 2)`, or else `(2j, 2j + 1)`.
  float eps = 1e-6F;
  /// Round the normalized value, the products and their sum to q's dtype, as separate ops in that dtype would.
  bool round_norm_before_rope = false;
  std::int64_t head_dim = 0;  ///< If not 0, what q must have.
  std::int64_t rope_dim = 0;  ///< If not 0, what cos_sin_cache must have.
  Arithmetic arithmetic = Arithmetic::kKjit;
};

struct QknormRopeKey {
  std::int64_t head_dim = 0;
  std::int64_t rope_dim = 0;
  bool is_neox = true;
  DType dtype = bf16;
  DType cache_dtype = fp32;
  bool round_norm_before_rope = false;
  Arithmetic arithmetic = Arithmetic::kKjit;
};

/// RMSNorm on each head of q and k, then RoPE on its first `rope_dim` elements, in place.
KJIT_API void qknorm_rope(Runtime& runtime, const QknormRopeArgs& args, Stream stream);

KJIT_API Support can_use_qknorm_rope(Runtime& runtime, const QknormRopeKey& key, std::optional<Target> target = {});

/// Parameters: those of QknormRopeKey in order, with pdl before arithmetic.
KJIT_API const Template& qknorm_rope_template();

}  // namespace kjit::ops
