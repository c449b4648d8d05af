#pragma once

// The words of key parameters, as the host pastes them into an entry point's name.

#include "types.h"

namespace kjit::kernels {

// NOLINTBEGIN(readability-identifier-naming)
enum class Norm : u8 { rms, gemma, none };
enum class Arithmetic : u8 { kjit, sglang };
// NOLINTEND(readability-identifier-naming)

}  // namespace kjit::kernels
