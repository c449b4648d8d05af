#pragma once

// The parts that the ops' params structs share. Strides are in bytes.

#include "types.h"

namespace kjit::kernels {

constexpr int kWidestAccess = 16;

/// An int32 or int64 vector.
struct IndexList {
  const char* data;
  i64 stride;
  bool is_wide;
};

/// Where each token goes in a cache.
struct Slots {
  IndexList indices;
  i64 limit;
  i64 reserved;  ///< Negative for none.
  bool skip_negative;
};

/// A batch of rows, and the cache that they go to.
struct RowCopy {
  const char* source;
  char* cache;
  i64 source_stride;
  i64 cache_stride;
};

}  // namespace kjit::kernels
