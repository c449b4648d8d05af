#pragma once

#include <span>
#include <vector>

#include "engine/engine.hpp"
#include "kjit/runtime.hpp"

namespace kjit {

std::vector<Prewarmed> prewarm(Engine& engine, std::span<const Spec> specs, const PrewarmOptions& options);
void preload(Engine& engine, std::span<const Spec> specs, int device);

}  // namespace kjit
