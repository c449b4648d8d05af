#pragma once

#include <cstdint>

namespace kjit::ops {

/// Which slots an op may write in a cache. Any other slot trips a device assert that names the op.
struct SlotOptions {
  /// Slots lie below this. It can't exceed the caches' row count, which 0 or less stands for.
  std::int64_t size_limit = 0;
  /// When 0 or more, rows aimed at this slot are padding and are not written.
  std::int64_t reserved_skip_index = -1;
  /// Rows aimed at negative slots are padding.
  bool skip_negative = false;
};

}  // namespace kjit::ops
