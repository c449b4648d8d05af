#pragma once

#include <cstddef>
#include <functional>
#include <string>
#include <string_view>

#include "kjit/template.hpp"

namespace kjit {

/// The parameter's place in the declaration. Throws for an unknown name, and lists the known ones.
std::size_t param_index(const Declaration& declaration, std::string_view name);

/// Replaces each `{identifier}` by `value(its parameter's index)`. Other braces stay as they are.
std::string fill_placeholders(std::string_view pattern, const Declaration& declaration,
                              const std::function<std::string(std::size_t)>& value);

/// The same for an option, where a name that is no parameter's stays too: -DINIT={zero} is C++.
std::string fill_option(std::string_view pattern, const Declaration& declaration,
                        const std::function<std::string(std::size_t)>& value);

}  // namespace kjit
