#pragma once

// The whole C++ API.

#include "kjit/cache.hpp"
#include "kjit/match.hpp"
#include "kjit/ops.hpp"
#include "kjit/plan.hpp"
#include "kjit/runtime.hpp"
#include "kjit/tensor_map.hpp"
#include "kjit/tuning.hpp"
#include "kjit/typed_op.hpp"
