#pragma once

// A template's tunable parameters, and the sizes that choose among their values.

#include <bit>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/digest.hpp"
#include "kjit/template.hpp"

namespace kjit {

inline constexpr std::size_t kMaxCandidates = 4096;

/// The exponent of the power of two that a size rounds up to.
inline std::int64_t bucket_of(std::int64_t size) {
  return size > 1 ? static_cast<std::int64_t>(std::bit_width(static_cast<std::uint64_t>(size - 1))) : 0;
}
/// Throws unless there is one size for each name in `tuned_by`.
std::vector<std::int64_t> bucket_of(const Declaration& declaration, std::span<const std::int64_t> sizes);
/// "rows=4096 columns=128".
std::string bucket_text(const Declaration& declaration, std::span<const std::int64_t> bucket);

bool is_tunable(const Declaration& declaration);

/// The spec itself, and then every other combination of its tunable parameters' candidates.
std::vector<Spec> candidates_of(const Spec& spec);

/// The values of the tunable parameters: "block=256 unroll=4".
std::string choice_of(const Spec& spec);
/// The other way. Empty if that names anything but candidates, or if the template's rules refuse the result.
std::optional<Spec> with_choice(const Spec& spec, std::string_view choice);

/// Changes with the spec's values, the candidates and the sizes' names, none of which need be in a cache key.
Digest subject_of(const Spec& spec);

}  // namespace kjit
