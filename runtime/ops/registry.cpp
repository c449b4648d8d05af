#include "kjit/ops/registry.hpp"

#include <array>
#include <string>

#include "kjit/ops/store_cache.hpp"

namespace kjit::ops {

std::span<const Template* const> builtins() {
  static const std::array kBuiltins{
      &store_cache_template(),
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
