#pragma once

#include <kjit/std/libcudacxx.h>

// libcu++ had its algorithms for some releases before it gave them a public header.
#if __has_include(<cuda/std/algorithm>)
#include <cuda/std/algorithm>
#elif __has_include(<cuda/std/__algorithm_>)
#include <cuda/std/__algorithm_>
#else
#include <cuda/std/array>  // Brings min, max and a few more.
#endif
