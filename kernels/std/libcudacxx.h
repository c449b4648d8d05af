#pragma once

// Makes whatever has been or will be included of libcu++ visible as std::.

#include <kjit/std/base.h>

#if !__has_include(<cuda/std/version>)
#error this standard header needs the libcu++ of a CUDA toolkit or of the CCCL wheel; KJIT_CUDA_PATH names where to look
#endif

namespace cuda::std {}
namespace std {
using namespace cuda::std;
}
