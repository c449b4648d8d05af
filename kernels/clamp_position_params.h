#pragma once

#include "common/params.h"

namespace kjit::kernels {

constexpr u32 kClampBlock = 128;

struct ClampPositionParams {
  IndexList lengths;
  IndexOutput out;
  i64 count;
};

}  // namespace kjit::kernels
