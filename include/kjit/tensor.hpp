#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <initializer_list>

#include "kjit/dtype.hpp"
#include "kjit/export.h"

namespace kjit {

/// The device of the calling thread's current context, or device 0 if it has none.
inline constexpr int kCurrentDevice = -1;
/// Memory that is not on a CUDA device. Every op refuses it by the argument's name.
inline constexpr int kHostDevice = -2;

/// A borrowed view of device memory. Strides count elements.
struct KJIT_API Tensor {
  static constexpr std::size_t kMaxRank = 4;

  void* data = nullptr;
  DType dtype = DType::kUint8;
  int device = kCurrentDevice;
  std::size_t rank = 0;
  std::array<std::int64_t, kMaxRank> shape{};
  std::array<std::int64_t, kMaxRank> strides{};

  /// A dense row-major tensor.
  static Tensor dense(const void* data, DType dtype, std::initializer_list<std::int64_t> shape,
                      int device = kCurrentDevice);

  static Tensor strided(const void* data, DType dtype, std::initializer_list<std::int64_t> shape,
                        std::initializer_list<std::int64_t> strides, int device = kCurrentDevice);

  std::int64_t stride_bytes(std::size_t dim) const { return strides[dim] * size_of(dtype); }

  bool empty() const {
    for (std::size_t dim = 0; dim < rank; ++dim) {
      if (shape[dim] == 0) return true;
    }
    return false;
  }
};

}  // namespace kjit
