#pragma once

// What a template of your own can use with no CUDA toolkit on the host: integer types, the small floats, wide loads
// and stores, and PDL.

#include <kjit/common/floats.cuh>
#include <kjit/common/microscaling.cuh>
#include <kjit/common/ptx.cuh>
#include <kjit/common/ptx_cluster.cuh>
