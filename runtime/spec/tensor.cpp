#include "kjit/tensor.hpp"

#include <algorithm>

#include "base/format.hpp"

namespace kjit {

Tensor Tensor::dense(const void* data, DType dtype, std::initializer_list<std::int64_t> shape, int device) {
  Tensor tensor = strided(data, dtype, shape, shape, device);
  std::int64_t stride = 1;
  for (std::size_t dim = tensor.rank; dim-- > 0;) {
    tensor.strides[dim] = stride;
    stride *= tensor.shape[dim];
  }
  return tensor;
}

Tensor Tensor::strided(const void* data, DType dtype, std::initializer_list<std::int64_t> shape,
                       std::initializer_list<std::int64_t> strides, int device) {
  if (shape.size() > kMaxRank || strides.size() != shape.size()) {
    fail(ErrorKind::kInvalidArgument, "a tensor has {} sizes and {} strides; expected as many of each, at most {}",
         shape.size(), strides.size(), kMaxRank);
  }
  Tensor tensor{.data = const_cast<void*>(data), .dtype = dtype, .device = device, .rank = shape.size()};
  std::ranges::copy(shape, tensor.shape.begin());
  std::ranges::copy(strides, tensor.strides.begin());
  return tensor;
}

}  // namespace kjit
