#pragma once

// Descriptors for the tensor memory accelerator (TMA) of sm_90 and later. `Runtime::tensor_map` encodes them.

#include <array>
#include <cstdint>

#include "kjit/tensor.hpp"

namespace kjit {

/// Laid out as a `CUtensorMap`. Pass it to a kernel that takes a `const __grid_constant__ CUtensorMap`. It holds the
/// tensor's address, and doesn't keep its memory alive.
struct alignas(128) TensorMap {
  std::array<std::uint64_t, 16> opaque{};
};

/// The lists follow the tensor's dimensions, outermost first. A kernel gives its coordinates the other way round.
struct TensorMapOptions {
  std::array<std::int64_t, Tensor::kMaxRank> box{};    ///< The tile that one copy moves: 1 to 256 elements each way.
  std::array<std::int64_t, Tensor::kMaxRank> steps{};  ///< Takes every n-th element, up to 8. 0 stands for 1.
  int swizzle = 0;                                     ///< In shared memory, in bytes: 0, 32, 64 or 128.
  int l2_promotion = 0;                                ///< How many bytes L2 fetches at a time: 0, 64, 128 or 256.
  bool nan_fill = false;                               ///< What lies outside the tensor reads as NaN rather than 0.
};

}  // namespace kjit
