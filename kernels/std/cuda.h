#pragma once

// What device code takes from <cuda.h>, for a host that has no toolkit.

#include <kjit/std/base.h>

#define CUDA_VERSION (__CUDACC_VER_MAJOR__ * 1000 + __CUDACC_VER_MINOR__ * 10)

using cuuint32_t = uint32_t;
using cuuint64_t = uint64_t;
using CUdeviceptr = unsigned long long;

#define CU_TENSOR_MAP_NUM_QWORDS 16

/// Aligned as in the toolkit of this NVRTC's release.
typedef struct alignas(__CUDACC_VER_MAJOR__ >= 13 ? 128 : 64) CUtensorMap_st {
  cuuint64_t opaque[CU_TENSOR_MAP_NUM_QWORDS];
} CUtensorMap;
