#pragma once

// Multiplies every row by a factor, in place. One block takes one row.

#include <kjit/prelude.cuh>

template <int kWidth, class T>
__global__ void scale_rows(T* data, float factor) {
  T* row = data + kjit::i64{blockIdx.x} * kWidth;
  kjit::pdl_wait();
  kjit::pdl_trigger();
  for (unsigned i = threadIdx.x; i < kWidth; i += blockDim.x) row[i] = T(float(row[i]) * factor);
}
