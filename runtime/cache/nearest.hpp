#pragma once

// Why a lookup missed: what sets the wanted build apart from the most alike of the cached builds of its spec.

#include <span>
#include <string>
#include <vector>

#include "cache/store.hpp"

namespace kjit {

/// Phrases such as "util.cuh changed" and "option -DX=1 added", or none if no store has another build of the spec. The
/// compiler counts only if `wanted` names one. It opens a bounded number of entries, and never throws for a fault.
std::vector<std::string> differences_from_nearest(std::span<const Store> stores, const Description& wanted);

/// The first few, for a line of the log.
std::string summarize(const std::vector<std::string>& differences);

}  // namespace kjit
