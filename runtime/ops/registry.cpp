#include "kjit/ops/registry.hpp"

#include <array>
#include <string>

#include "kjit/ops/qknorm_rope.hpp"
#include "kjit/ops/qknorm_rope_store.hpp"
#include "kjit/ops/store_cache.hpp"
#include "kjit/ops/store_kv_index.hpp"
#include "kjit/ops/topk.hpp"

namespace kjit::ops {

std::span<const Template* const> builtins() {
  static const std::array kBuiltins{
      &store_cache_template(),       &store_kv_index_template(), &qknorm_rope_template(),
      &qknorm_rope_store_template(), &topk_v1_template(),        &topk_v2_template(),
  };
  return kBuiltins;
}

const Template& builtin(std::string_view name) {
  std::string known;
  for (const Template* candidate : builtins()) {
    if (candidate->name() == name) return *candidate;
    known += (known.empty() ? "" : ", ") + candidate->name();
  }
  throw Error(ErrorKind::kInvalidArgument, "unknown kernel '" + std::string(name) + "'; the kernels are " + known);
}

}  // namespace kjit::ops
