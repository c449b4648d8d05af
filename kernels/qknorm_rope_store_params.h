#pragma once

#include "rope/params.h"

namespace kjit::kernels {

/// A cache whose rows are a token's heads.
struct HeadCache {
  Cache rows;
  const float* device_scale;  ///< Null to use `scale`.
  float scale;                ///< Values are divided by it on their way to fp8.
};

struct QknormRopeStoreParams {
  RopeParams rope;
  HeadCache k_cache;
  HeadCache v_cache;
  Slots slots;  ///< Its first index is read even where the count is 0.
  bool table_is_fp32;
};

}  // namespace kjit::kernels
