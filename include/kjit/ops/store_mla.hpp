#pragma once

#include <cstdint>
#include <optional>

#include "kjit/export.h"
#include "kjit/ops/slots.hpp"
#include "kjit/runtime.hpp"
#include "kjit/tensor.hpp"

namespace kjit::ops {

struct StoreMlaArgs {
  Tensor k_nope;   ///< `[tokens, width]` or `[tokens, 1, width]` of any dtype: the latent part of each row.
  Tensor k_rope;   ///< The rotated part, of the same dtype.
  Tensor cache;    ///< As for `store_cache`, with one head as wide as both parts.
  Tensor indices;  ///< int32 or int64: the slots of the first tokens.
  SlotOptions slots{};
};

/// Each is a multiple of 16, from 16 to 4096.
struct StoreMlaKey {
  std::int64_t nope_bytes = 0;
  std::int64_t rope_bytes = 0;
};

/// `cache[indices[i]]` becomes `k_nope[i]` followed by `k_rope[i]`: the KV store of multi-head latent attention.
KJIT_API void store_mla(Runtime& runtime, const StoreMlaArgs& args, Stream stream);

KJIT_API Support can_use_store_mla(Runtime& runtime, const StoreMlaKey& key, std::optional<Target> target = {});

/// Parameters: nope_bytes, rope_bytes, pdl.
KJIT_API const Template& store_mla_template();

}  // namespace kjit::ops
