#pragma once

#include <string>

#include "base/files.hpp"

namespace kjit {

/// The raw GNU build-id of a 64-bit ELF file, or empty.
std::string read_build_id(const InputFile& file);

}  // namespace kjit
