#pragma once

// Top-k with k given at the call, in all its forms, and its plan.

#include <kjit/topk/kernel.cuh>
#include <kjit/topk/plan.cuh>
