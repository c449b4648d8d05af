#pragma once

#include "common/params.h"

namespace kjit::kernels {

struct StoreKvIndexParams {
  RowCopy k;
  RowCopy v;
  RowCopy idx_k;
  RowCopy idx_v;
  Slots slots;
  u32 kv_bytes;      ///< Of a K or V row.
  u32 idx_v_bytes;   ///< 0 without an index V head.
  u32 index_blocks;  ///< The first blocks, which copy the index heads.
  int unit;          ///< Bytes per access.
};

}  // namespace kjit::kernels
