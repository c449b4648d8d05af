#pragma once

#include "driver/driver.hpp"
#include "kjit/tensor_map.hpp"

namespace kjit {

TensorMap encode_tensor_map(Driver& driver, const Tensor& tensor, const TensorMapOptions& options);

}  // namespace kjit
