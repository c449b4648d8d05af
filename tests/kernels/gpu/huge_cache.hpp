#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <vector>

#include "kernels/harness/rig.hpp"
#include "workloads/arena.hpp"

namespace kjit::testing {

/// On the device, since downloading gigabytes would take seconds.
std::int64_t count_nonzero(const gpu::Buffer& buffer);

/// Interleaved caches that pass 4 GiB. A test runs its op on them at `kSlots`, and again on an arena's small caches.
class HugeCache {
 public:
  static constexpr std::int64_t kSlotBytes = 2048;
  static constexpr std::int64_t kAt4GiB = (std::int64_t{1} << 32) / kSlotBytes;
  static constexpr std::int64_t kRows = kAt4GiB + 64;
  static constexpr std::array<std::int64_t, 6> kSlots{kAt4GiB + 5, 1, kAt4GiB / 2, kAt4GiB - 1, kAt4GiB, kRows - 1};

  HugeCache();

  /// A cache with the rows of this matrix.
  Tensor stand_in_for(const Tensor& small);
  /// Empty if `kSlots` hold what the host copies of the small caches do at `small_indices`, and all else is still zero.
  std::string differences(Arena& arena, const Tensor& small_indices) const;

 private:
  struct Part {
    Tensor small;
    std::int64_t first = 0;
    std::int64_t bytes = 0;
  };

  gpu::Buffer buffer_;
  std::vector<Part> parts_;
};

}  // namespace kjit::testing
