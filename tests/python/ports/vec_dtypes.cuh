// y = x * factor, from one dtype to another, with FlashInfer's vectors of eight.

#include <flashinfer/vec_dtypes.cuh>

template <class In, class Out>
__global__ void scale_and_cast(const In* x, Out* y, int64_t n, float factor) {
  constexpr size_t kWidth = 8;
  const int64_t start = (int64_t(blockIdx.x) * blockDim.x + threadIdx.x) * kWidth;
  if (start >= n) return;
  flashinfer::vec_t<float, kWidth> values;
  values.cast_load(x + start);
  for (size_t i = 0; i < kWidth; ++i) values[i] *= factor;
  values.cast_store(y + start);
}
