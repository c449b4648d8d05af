#pragma once

// A manifest or a command names a built-in template, and must spell out any other.

#include <cstdint>

#include "kjit/template.hpp"

namespace kjit {

/// Set in the id of a built-in's template, and so not in that of a copy of its declaration.
inline constexpr std::uint64_t kBuiltinBit = std::uint64_t{1} << 62U;

Template builtin_template(Declaration declaration);

inline bool is_builtin(const Spec& spec) { return (spec.template_id() & kBuiltinBit) != 0; }

}  // namespace kjit
