#pragma once

// What a template of your own can use with no CUDA toolkit on the host: integer types, fp16, bf16 and fp8, wide loads
// and stores, and PDL.

#include <kjit/common/floats.cuh>
#include <kjit/common/ptx.cuh>
