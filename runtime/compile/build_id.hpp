#pragma once

#include <string>

#include "base/files.hpp"

namespace kjit {

/// The raw GNU build-id of a 64-bit ELF file, or empty.
std::string read_build_id(const InputFile& file);

/// The same for the loaded library that holds this address.
std::string loaded_build_id(const void* address);

}  // namespace kjit
