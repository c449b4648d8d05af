#pragma once

#include "common/params.h"

namespace kjit::kernels {

/// For aligned rows and a cache that is a matrix. It is apart because a small batch waits for each line of parameters.
struct StoreMlaParams {
  const char* nope;
  i64 nope_stride;
  const char* rope;
  i64 rope_stride;
  char* cache;
  i64 cache_stride;
  Slots slots;
  bool prefetches;
};

}  // namespace kjit::kernels
