#pragma once

#include <span>
#include <string_view>

#include "kjit/export.h"
#include "kjit/template.hpp"

namespace kjit::ops {

/// The built-in templates. They live as long as the process.
KJIT_API std::span<const Template* const> builtins();

/// Throws for an unknown name, and lists the known ones.
KJIT_API const Template& builtin(std::string_view name);

}  // namespace kjit::ops
