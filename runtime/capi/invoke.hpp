#pragma once

// Calls an op by its declaration. The generated entry points in ops.cpp do nothing else.

#include <cstdint>
#include <initializer_list>
#include <string_view>
#include <variant>

#include "capi/boundary.hpp"
#include "ops/op.hpp"

namespace kjit::capi {

/// A member of a C struct of arguments. A zero or a null stands for the default.
using Member = std::variant<const kjit_tensor*, std::int64_t, double, const char*, const kjit_slot_options*>;

using ops::function_named;

/// The members are in the order of the function's fields. A scale has two: its tensor, then its number.
void run(const ops::Function& function, kjit_runtime* runtime, std::initializer_list<Member> members, Stream stream);
/// Throws for a no.
void ask(const ops::Function& function, kjit_runtime* runtime, std::initializer_list<Member> members,
         std::int32_t arch);

}  // namespace kjit::capi
