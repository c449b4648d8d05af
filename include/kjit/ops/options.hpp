#pragma once

// Arguments that several ops take.

#include <cstdint>
#include <string_view>
#include <variant>

#include "kjit/export.h"
#include "kjit/ops/slots.hpp"
#include "kjit/tensor.hpp"

namespace kjit::ops {

enum class Norm : std::uint8_t {
  kRms,
  kGemma,  ///< RMSNorm whose gain is `1 + weight`.
  kNone,
};

/// Takes "rms", "gemma" or "none".
KJIT_API Norm parse_norm(std::string_view text);

/// What values are divided by on their way to fp8: a number, or one fp32 element on the device.
using Scale = std::variant<float, Tensor>;

}  // namespace kjit::ops
