#pragma once

// What a model's code decides and its config leaves unsaid.

#include <cstdint>
#include <span>
#include <string_view>

#include "plan/fields.hpp"

namespace kjit {

enum class Attention : std::uint8_t {
  kPaged,     ///< K and V rows in a cache.
  kSparse,    ///< The same, with an index head.
  kLatent,    ///< One compressed row, which no op here stores.
  kUncached,  ///< Diffusion.
};

struct Family {
  std::string_view prefix;  ///< Of an architecture or a model type, in lower case and without underscores.
  std::string_view norm{};  ///< Empty where it is not known, or where a field decides.
  Attention attention = Attention::kPaged;
  bool neox = true;
  bool is_gemma = false;  ///< Overflows fp16, so it defaults to bf16.
  bool is_glm = false;    ///< Rotates half of a head by default, and has a QK norm if `use_qk_norm`.
  /// Documented defaults, for a family whose published configs leave them out. 0 is none.
  std::int64_t head_dim = 0;
  std::int64_t kv_heads = 0;
};

/// By the innermost section that names a known one. The source is empty if none does.
Sourced<Family> family_of(std::span<const Field> sections);

}  // namespace kjit
