#pragma once

// Top-k with k fixed at compile time.

#include <kjit/topk/kernel.cuh>
