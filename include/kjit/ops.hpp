#pragma once

// Every built-in op. Written by tools/generate from the declarations in runtime/ops.

#include "kjit/ops/act_and_mul.hpp"
#include "kjit/ops/argmax.hpp"
#include "kjit/ops/fp8.hpp"
#include "kjit/ops/moe_act_and_mul.hpp"
#include "kjit/ops/moe_align.hpp"
#include "kjit/ops/moe_route.hpp"
#include "kjit/ops/options.hpp"
#include "kjit/ops/qknorm.hpp"
#include "kjit/ops/qknorm_rope.hpp"
#include "kjit/ops/qknorm_rope_store.hpp"
#include "kjit/ops/registry.hpp"
#include "kjit/ops/rmsnorm.hpp"
#include "kjit/ops/rope.hpp"
#include "kjit/ops/slots.hpp"
#include "kjit/ops/store_cache.hpp"
#include "kjit/ops/store_kv_index.hpp"
#include "kjit/ops/store_mla.hpp"
#include "kjit/ops/topk.hpp"
