#pragma once

// Asks the compiler for each entry point's parameter types, so that a launch can check its arguments. The driver knows
// only their sizes, and only from CUDA 12.4, which would let an int pass for a float.
//
// A variable template is instantiated on one number per parameter, and the numbers are read back from its mangled name.
// If the declaration lists fields, there follow a mark, three numbers for each field, and another mark.

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "kjit/kernel.hpp"
#include "kjit/template.hpp"

namespace kjit {

/// A part of a struct argument, as the compiler laid it out.
struct FieldLayout {
  ArgType type;               ///< Its size is 0 if there is no such field.
  std::uint32_t offset = 0;   ///< In the struct or array that holds it.
  std::uint32_t members = 0;  ///< How many fields or elements it has itself, at least. 0 if they can't be counted.
  bool is_array = false;
  bool is_read_only = false;  ///< It is a pointer to const.
};

/// Throws unless `Declaration::fields` is as it should be.
void validate_fields(const Declaration& declaration);

/// Device code for the translation unit.
std::string signature_source(std::span<const std::string> fields = {}, bool is_cpp17 = false);

/// The name expression whose lowered name holds the entry's signature.
std::string signature_expression(std::string_view entry);

std::vector<std::uint32_t> signature_codes(std::string_view lowered_name);

/// A code is the size in its low 16 bits, then 7 bits of ArgKind, a bit for a pointer to const, and a pointer's or
/// small float's DType or 0.
ArgType decode_arg_type(std::uint32_t code);
inline constexpr std::uint32_t kConstBit = 1U << 23U;
constexpr bool points_to_const(std::uint32_t code) { return (code & kConstBit) != 0; }

/// Without fields, the compiler is asked for neither that bit nor a small float's dtype, since to ask would change
/// every key. This adds what the kernel's symbol tells of them, which is nothing for an extern "C" one or a dependent
/// type.
std::vector<std::uint32_t> detailed_codes(std::vector<std::uint32_t> codes, const std::string& symbol);

/// From all of an entry's codes, in the order of `Declaration::fields`.
std::vector<FieldLayout> decode_fields(std::span<const std::uint32_t> codes, std::size_t count);

/// "an int64", "a pointer to bf16".
std::string describe(const ArgType& type);

}  // namespace kjit
