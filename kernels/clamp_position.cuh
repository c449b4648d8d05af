#pragma once

// The position of each sequence's last token, max(length - 1, 0), with a thread for each.

#include <kjit/clamp_position_params.h>

#include <kjit/common/slots.cuh>

namespace kjit::kernels {

template <u32 kBlock>
__global__ void clamp_position(const __grid_constant__ ClampPositionParams p) {
  const i64 sequence = i64{blockIdx.x} * kBlock + threadIdx.x;
  if (sequence >= p.count) return;
  IndexRef length(p.lengths, sequence);

  pdl_wait();
  pdl_trigger();

  length.request();
  store_index(p.out, sequence, length.value() > 0 ? length.value() - 1 : 0);
}

}  // namespace kjit::kernels
