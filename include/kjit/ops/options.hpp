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

/// The order of an op's sums and where it rounds, which decide a result's last bit.
enum class Arithmetic : std::uint8_t {
  kKjit,    ///< Rounds as seldom as it can.
  kSglang,  ///< Gives the bits of SGLang 1.0.1's kernels.
};

/// What values are divided by on their way to fp8: a number, or one fp32 element on the device.
using Scale = std::variant<float, Tensor>;

}  // namespace kjit::ops
