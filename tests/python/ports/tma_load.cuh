// Transposes a matrix. Each block has the TMA unit load one tile, which it pads with zeros beyond the matrix's edge.

#include <cuda.h>

#include <cstdint>
#include <cuda/ptx>

/// `y` is [gridDim.x * kColumns, gridDim.y * kRows], so it takes the padding too.
template <int kRows, int kColumns>
__global__ void transpose(const __grid_constant__ CUtensorMap x, float* y) {
  namespace ptx = cuda::ptx;
  __shared__ alignas(128) float tile[kRows][kColumns];
  __shared__ uint64_t arrived;

  const int32_t corner[] = {int32_t(blockIdx.x * kColumns), int32_t(blockIdx.y * kRows)};
  if (threadIdx.x == 0) {
    ptx::mbarrier_init(&arrived, 1);
    ptx::fence_proxy_async();
    ptx::mbarrier_arrive_expect_tx(ptx::sem_release, ptx::scope_cta, ptx::space_shared, &arrived, sizeof(tile));
    ptx::cp_async_bulk_tensor(ptx::space_cluster, ptx::space_global, tile, &x, corner, &arrived);
  }
  __syncthreads();
  while (!ptx::mbarrier_try_wait_parity(&arrived, 0)) {
  }

  for (int i = threadIdx.x; i < kRows * kColumns; i += blockDim.x) {
    const int row = i % kRows, column = i / kRows;
    y[int64_t(corner[0] + column) * gridDim.y * kRows + corner[1] + row] = tile[row][column];
  }
}
