#pragma once

// x as fp8, with a scale for each group of a row's elements. fp8/rows.cuh has the entry points.

#include <kjit/fp8/rows.cuh>

namespace kjit::kernels {

struct Unchanged {
  static constexpr u32 kParts = 1;
  static constexpr bool kIsRounded = true;

  template <class T, class Element>
  __device__ static float value(const Element& element, bool /*round_activation*/) {
    return element(0);
  }
};

}  // namespace kjit::kernels
