#pragma once

// The values that a configuration class of transformers 5.19 or SGLang 1.0.1 gives to fields that a file leaves out.
// Published files rely on them: transformers 4 saved a nested text model as its differences from these.

#include <cstdint>
#include <span>
#include <string_view>

#include "plan/fields.hpp"

namespace kjit {

/// 0 means that the class has no fixed value.
struct ClassDefaults {
  std::string_view types;  ///< Each is the `plain_name` of a model type, less a final "text".
  std::int64_t hidden_size = 0;
  std::int64_t heads = 0;
  std::int64_t kv_heads = 0;
  std::int64_t head_dim = 0;
  double rotary_factor = 1;
  std::int64_t global_head_dim = 0;  ///< Of the full-attention layers, where the other sizes are the sliding window's.
  std::int64_t topk = 0;
};

/// By the innermost section that names its model. One that names an unknown model has none.
Sourced<ClassDefaults> class_defaults_of(std::span<const Field> sections);

}  // namespace kjit
