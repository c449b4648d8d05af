#pragma once

// The part of the C++ library that nvcc's own includes make visible, and that code therefore uses without including it.

#if __has_include(<cuda/std/type_traits>)
#include <cuda/std/limits>
#include <cuda/std/type_traits>
#include <cuda/std/utility>
#if __has_include(<cuda/std/__algorithm/min.h>)
#include <cuda/std/__algorithm/max.h>
#include <cuda/std/__algorithm/min.h>
#endif

namespace std {
using namespace cuda::std;
}
#endif
