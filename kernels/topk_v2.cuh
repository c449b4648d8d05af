#pragma once

// Top-k with k given at the call, and its plan.

#include <kjit/topk/kernel.cuh>
#include <kjit/topk/plan.cuh>
