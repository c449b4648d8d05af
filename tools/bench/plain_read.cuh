// Reads `count` 16-byte vectors and does next to nothing with them: the floor for a kernel that
// must see every score. Each block takes one contiguous tile.

// Enough loads in flight per thread to saturate memory. limits.py sizes the grid by the same number.
constexpr int kLoadsPerThread = 4;

__global__ void plain_read(const float* data, long long count, float* sink) {
  const auto* vectors = reinterpret_cast<const float4*>(data);
  const long long first = 1LL * blockIdx.x * blockDim.x * kLoadsPerThread + threadIdx.x;

  float4 loaded[kLoadsPerThread] = {};
#pragma unroll
  for (int i = 0; i < kLoadsPerThread; ++i) {
    const long long at = first + i * blockDim.x;
    if (at < count) loaded[i] = vectors[at];
  }

  float sum = 0;
#pragma unroll
  for (const float4& v : loaded) sum += v.x + v.y + v.z + v.w;
  // The compiler can't rule this out, so it keeps the loads.
  if (sum == -1e38f) *sink = sum;
}
