#pragma once

#include <span>
#include <string>

#include "spec/sources.hpp"

namespace kjit {

/// The translation unit: the template, with kjit's own code around it, out of reach of the template's macros. Adds the
/// prelude's small floats to the sources if asked.
std::string write_unit(SourceSet& sources, std::span<const std::string> options, bool with_floats);

}  // namespace kjit
