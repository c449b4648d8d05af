#pragma once

#include <optional>

#include "kjit/export.h"
#include "kjit/runtime.hpp"
#include "kjit/tensor.hpp"

namespace kjit::ops {

struct ArgmaxArgs {
  Tensor logits;  ///< fp32, fp16 or bf16 `[rows, width]`.
  Tensor out;     ///< int32 or int64 `[rows]`.
};

struct ArgmaxKey {
  DType dtype = fp32;
};

/// The position of each row's greatest value, and the lowest among equals. NaN is passed over, and a row with nothing
/// above -inf gives 0.
KJIT_API void argmax(Runtime& runtime, const ArgmaxArgs& args, Stream stream);

KJIT_API Support can_use_argmax(Runtime& runtime, const ArgmaxKey& key, std::optional<Target> target = {});

/// Parameters: dtype, pdl.
KJIT_API const Template& argmax_template();

}  // namespace kjit::ops
