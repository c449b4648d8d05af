#pragma once

// Finds the kernels that need a cooperative launch. Without one, `cooperative_groups::this_grid().sync()` traps and the
// context is lost. The driver doesn't check, and the cubin doesn't tell; the PTX does.

#include <string_view>

#include "spec/binary.hpp"

namespace kjit {

/// Ends the signature of each such entry point with `EntryPoint::kSyncsGrid`.
void mark_grid_syncs(std::string_view ptx, Binary& binary);

}  // namespace kjit
