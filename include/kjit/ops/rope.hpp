#pragma once

#include <cstdint>
#include <optional>

#include "kjit/export.h"
#include "kjit/runtime.hpp"
#include "kjit/tensor.hpp"

namespace kjit::ops {

/// As for `qknorm_rope`, except that heads may have any width of `rope_dim` or more.
struct RopeArgs {
  Tensor q;
  Tensor k{};
  Tensor cos_sin_cache;
  Tensor positions;
  bool is_neox = true;
};

struct RopeKey {
  std::int64_t rope_dim = 0;
  bool is_neox = true;
  DType dtype = bf16;
  DType cache_dtype = fp32;
};

/// RoPE on the first `rope_dim` elements of each head of q and k, in place. The bits are SGLang's.
KJIT_API void rope(Runtime& runtime, const RopeArgs& args, Stream stream);

KJIT_API Support can_use_rope(Runtime& runtime, const RopeKey& key, std::optional<Target> target = {});

/// Parameters: those of RopeKey in order, then pdl.
KJIT_API const Template& rope_template();

}  // namespace kjit::ops
