#pragma once

// What a model's code decides and its config leaves unsaid, as SGLang 1.0.1's models have it.

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "plan/fields.hpp"

namespace kjit {

enum class Attention : std::uint8_t {
  kPaged,     ///< K and V rows in a cache.
  kSparse,    ///< The same, with an index head.
  kLatent,    ///< One compressed row for each token.
  kUncached,  ///< Diffusion.
  kNone,      ///< A state-space or recurrent model.
};

/// Which elements of a head RoPE rotates together.
enum class Pairing : std::uint8_t { kNeox, kNeighbours, kEither, kNoRope };

struct Family {
  std::string_view prefixes;        ///< Of the `plain_name` of an architecture or a model type.
  std::string_view norms = "none";  ///< All that the QK norm may be. One over all heads, or a LayerNorm, is "none".
  bool may_norm = false;            ///< `use_qk_norm` says whether there is one, and `norms` is the default.
  Pairing pairing = Pairing::kNeox;
  Attention attention = Attention::kPaged;
};

/// By the innermost section that names a known one. Failing that, one that allows anything, with no prefixes.
Sourced<Family> family_of(std::span<const Field> sections);

/// In lower case and without punctuation, so that "Qwen3_5Moe" and "qwen3_5_moe" are one name.
std::string plain_name(std::string_view name);
/// Whether a `plain_name` starts with one of the space-separated prefixes.
bool starts_with_any(std::string_view plain, std::string_view prefixes);

}  // namespace kjit
