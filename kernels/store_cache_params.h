#pragma once

#include "common/params.h"

namespace kjit::kernels {

struct StoreCacheParams {
  RowCopy k;
  RowCopy v;
  Slots slots;
  int unit;  ///< Bytes per access: the widest that every row's address and size allow.
};

}  // namespace kjit::kernels
