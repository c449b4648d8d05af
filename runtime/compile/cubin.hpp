#pragma once

#include <span>
#include <string>

#include "kjit/target.hpp"
#include "spec/binary.hpp"

namespace kjit {

/// NVRTC reports success for some cubins from which no driver can launch the entry points: relocatable ones, those that
/// an option retargeted, and those that lack a kernel. Throws kCompile for them, naming the entry by its expression.
void check_loadable(const Binary& binary, std::span<const std::string> entries, Target target);

}  // namespace kjit
