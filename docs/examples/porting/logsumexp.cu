// log(sum(exp(row))) for each row of a matrix, one block to a row. nvcc builds this file too: the guard around the
// launcher is the only edit that kjit needs.

#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_runtime.h>

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <cub/block/block_reduce.cuh>
#include <stdexcept>

/// Stands for sum * exp(top), which itself could overflow.
struct ScaledSum {
  float top = -INFINITY;
  float sum = 0;
};

struct Add {
  __device__ ScaledSum operator()(ScaledSum a, ScaledSum b) const {
    const float top = std::max(a.top, b.top);
    if (top == -INFINITY) return a;
    return {top, a.sum * std::exp(a.top - top) + b.sum * std::exp(b.top - top)};
  }
};

template <class T, int kThreads>
__global__ void logsumexp(const T* x, int64_t stride, int width, float* y) {
  const T* row = x + blockIdx.x * stride;
  ScaledSum own;
  for (int i = threadIdx.x; i < width; i += kThreads) own = Add{}(own, {float(row[i]), 1});

  using Reduce = cub::BlockReduce<ScaledSum, kThreads>;
  __shared__ typename Reduce::TempStorage scratch;
  const ScaledSum all = Reduce(scratch).Reduce(own, Add{});
  if (threadIdx.x == 0) y[blockIdx.x] = all.top + std::log(all.sum);
}

#ifndef __CUDACC_RTC__
void launch_logsumexp(const __half* x, int rows, int width, float* y, cudaStream_t stream) {
  logsumexp<__half, 256><<<rows, 256, 0, stream>>>(x, width, width, y);
  if (cudaGetLastError() != cudaSuccess) throw std::runtime_error("logsumexp was not launched");
}
#endif
