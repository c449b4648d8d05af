#pragma once

// The whole C++ API.

#include "kjit/cache.hpp"
#include "kjit/match.hpp"
#include "kjit/ops/registry.hpp"
#include "kjit/ops/store_cache.hpp"
#include "kjit/runtime.hpp"
