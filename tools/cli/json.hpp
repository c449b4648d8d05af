#pragma once

// Output for programs.

#include <cstdint>
#include <nlohmann/json.hpp>

#include "kjit/template.hpp"

namespace kjit::cli {

using Json = nlohmann::ordered_json;

void print_json(const Json& object);

/// A number, a boolean, or the name of a dtype or a choice. A `pdl` that no target has decided is "auto".
Json typed_value(const Param& param, std::int64_t value);

/// {"kernel": ..., "params": {...}}, for a command to add to.
Json spec_json(const Spec& spec);

}  // namespace kjit::cli
