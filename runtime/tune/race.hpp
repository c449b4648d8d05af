#pragma once

#include <functional>
#include <span>
#include <vector>

#include "engine/engine.hpp"
#include "kjit/tuning.hpp"

namespace kjit {

/// Checks and times the trials that have not failed yet, and sorts them: the winner, then the rest by time. The first
/// must be the default, whose failure is thrown. `step` is called once for each trial.
void race(Engine& engine, const Context& context, const Example& example, const TuneOptions& options,
          std::vector<Trial>& trials, const std::function<void()>& step);

}  // namespace kjit
