#pragma once

#include "common/params.h"

namespace kjit::kernels {

constexpr u32 kArgmaxBlock = 512;
constexpr u32 kMaxArgmaxCluster = 16;

/// A thread's loads in flight. With these, a cluster reads a vocabulary of 262144 fp32 logits in one round.
constexpr u32 kArgmaxLoads = 8;

struct ArgmaxParams {
  const char* logits;
  i64 stride;
  IndexOutput out;
  u32 width;
};

// NOLINTBEGIN(*-avoid-c-arrays): NVRTC has no std::array.
struct ArgmaxShared {
  u64 of_warps[kArgmaxBlock / kWarpSize];
  u64 of_blocks[kMaxArgmaxCluster];
};
// NOLINTEND(*-avoid-c-arrays)

}  // namespace kjit::kernels
