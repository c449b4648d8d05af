#pragma once

#include <string>
#include <string_view>

namespace kjit {

/// The worker's side of compile/precompiler.hpp.
std::string serve_keep(std::string_view request);

}  // namespace kjit
