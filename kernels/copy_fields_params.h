#pragma once

#include "common/params.h"

namespace kjit::kernels {

constexpr u32 kMaxCopiedFields = 16;
constexpr u32 kCopyFieldsBlock = 256;

/// A small matrix to copy, counted in accesses.
struct CopiedField {
  const char* source;
  char* target;
  i64 source_stride;
  i64 target_stride;
  Divisor per_row;  ///< By `row_units`.
  u32 row_units;
  u32 units;
  int source_bytes;  ///< Of one unit. They differ only between int32 and int64.
  int target_bytes;
};

struct CopyFieldsParams {
  CopiedField fields[kMaxCopiedFields];  // NOLINT(*-avoid-c-arrays): NVRTC has no std::array.
};

}  // namespace kjit::kernels
