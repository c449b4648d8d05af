#pragma once

#include <vector>

#include "engine/engine.hpp"

namespace kjit {

std::vector<Finding> diagnose(Engine& engine);

}  // namespace kjit
