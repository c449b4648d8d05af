#pragma once

// The whole C++ API.

#include "kjit/cache.hpp"
#include "kjit/match.hpp"
#include "kjit/ops/qknorm_rope.hpp"
#include "kjit/ops/qknorm_rope_store.hpp"
#include "kjit/ops/registry.hpp"
#include "kjit/ops/store_cache.hpp"
#include "kjit/ops/store_kv_index.hpp"
#include "kjit/ops/topk.hpp"
#include "kjit/plan.hpp"
#include "kjit/runtime.hpp"
