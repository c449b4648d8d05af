#pragma once

// Asks the compiler for each entry point's parameter types, so that a launch can check its arguments. The driver knows
// only their sizes, and only from CUDA 12.4, which would let an int pass for a float.
//
// A variable template is instantiated on one number per parameter, and the numbers are read back from its mangled name.

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "kjit/kernel.hpp"

namespace kjit {

/// Device code that must follow the template.
std::string signature_source();

/// The name expression whose lowered name holds the entry's signature.
std::string signature_expression(std::string_view entry);

std::vector<std::uint32_t> signature_codes(std::string_view lowered_name);

/// A code is the size in its low 16 bits, then 8 bits of ArgKind, then a pointer's DType or 0.
ArgType decode_arg_type(std::uint32_t code);

/// "an int64", "a pointer to bf16".
std::string describe(const ArgType& type);

}  // namespace kjit
