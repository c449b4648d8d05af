// The RMS norm of fp32 rows, for tools/bench/tuning.py and its Triton twin. A block takes kRows rows in turn. It sums a
// row's squares in tiles of kUnroll elements a thread, and then reads the row again to scale it.

template <int kWarps, int kUnroll, int kRows>
__global__ void __launch_bounds__(32 * kWarps) norm_rows(const float* x, float* y, int rows, int n) {
  constexpr int kThreads = 32 * kWarps;
  __shared__ float sums[kRows][kWarps];
  for (int turn = 0; turn < kRows && blockIdx.x * kRows + turn < rows; ++turn) {
    const long long row = (blockIdx.x * kRows + turn) * static_cast<long long>(n);
    float tile[kUnroll];
    const auto load = [&](int start) {
#pragma unroll
      for (int i = 0; i < kUnroll; ++i) tile[i] = start + i * kThreads < n ? x[row + start + i * kThreads] : 0;
    };

    float sum = 0;
    for (int start = threadIdx.x; start < n; start += kThreads * kUnroll) {
      load(start);
      for (const float value : tile) sum += value * value;
    }
    for (int lanes = 16; lanes > 0; lanes /= 2) sum += __shfl_xor_sync(~0U, sum, lanes);
    if (threadIdx.x % 32 == 0) sums[turn][threadIdx.x / 32] = sum;
    __syncthreads();
    sum = 0;
    for (const float part : sums[turn]) sum += part;

    const float scale = rsqrtf(sum / n + 1e-6F);
    for (int start = threadIdx.x; start < n; start += kThreads * kUnroll) {
      load(start);
#pragma unroll
      for (int i = 0; i < kUnroll; ++i) {
        if (start + i * kThreads < n) y[row + start + i * kThreads] = tile[i] * scale;
      }
    }
  }
}
