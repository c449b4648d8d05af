#pragma once

// The declaration of an op that has no key, and that only the SGLang plugin calls.

#include "ops/common.hpp"

namespace kjit::ops {

struct NoKey {};

template <const Template& (*Kernel)()>
Support can_build(Runtime& runtime, const NoKey& /*key*/, std::optional<Target> target) {
  return runtime.can_use(Kernel()(), target);
}

inline void plan_for_language_models(const Model& model, Needs& needs) {
  const auto is_cached = [](const Layers& layers) { return layers.cache.has_value(); };
  if (model.generates.value || std::ranges::any_of(model.attention, is_cached)) needs.add("", {"any language model"});
}

template <const Template& (*Kernel)()>
Op plugin_op(const Function& apply, const char* query_name) {
  const Function can_use = query<NoKey, can_build<Kernel>>(query_name, "Whether its kernel can be built.", {});
  return {Kernel, {apply, can_use}, plan_for_language_models, false};
}

}  // namespace kjit::ops
