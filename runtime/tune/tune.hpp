#pragma once

#include <span>
#include <vector>

#include "engine/engine.hpp"
#include "kjit/tuning.hpp"

namespace kjit {

std::vector<Tuning> tune(Engine& engine, std::span<const Example> examples, const TuneOptions& options);

}  // namespace kjit
