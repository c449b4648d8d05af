#pragma once

#include <cstdint>
#include <optional>

#include "kjit/export.h"
#include "kjit/runtime.hpp"
#include "kjit/tensor.hpp"

namespace kjit::ops {

/// An assignment is an element of `ids`, named by its flat position. One whose id is outside `[0, experts)` is
/// unassigned, and counts as expert -1.
struct MoeAlignArgs {
  Tensor ids;  ///< int32 or int64: a vector, or contiguous `[tokens, k]`.
  /// int32, with room for `moe_align_size`. Each expert's assignments, in any order, then padding up to a whole block.
  /// Padding is the number of assignments, and also fills what is left over.
  Tensor sorted;
  Tensor block_experts;  ///< int32, one for each block that `sorted` needs. -1 past the last.
  Tensor total;          ///< int32: how much of `sorted` is used. A second element gets the blocks of expert -1.
  std::int64_t experts = 0;
  std::int64_t block_size = 0;
  bool drop_unassigned = false;  ///< Otherwise they come first.
};

struct MoeAlignKey {
  std::int64_t experts = 0;
};

/// The most of `sorted` that any ids can use. It is a multiple of `block_size`.
constexpr std::int64_t moe_align_size(std::int64_t assignments, std::int64_t experts, std::int64_t block_size) {
  const std::int64_t runs = assignments <= experts ? assignments : experts + 1;
  return (runs + (assignments - runs) / block_size) * block_size;
}

/// Sorts assignments by expert, into blocks of a grouped GEMM.
KJIT_API void moe_align(Runtime& runtime, const MoeAlignArgs& args, Stream stream);

KJIT_API Support can_use_moe_align(Runtime& runtime, const MoeAlignKey& key, std::optional<Target> target = {});

/// Parameters: pdl.
KJIT_API const Template& moe_align_template();

}  // namespace kjit::ops
