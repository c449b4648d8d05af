#pragma once

// topk_v2's kernel alone. A k that is fixed at compile time makes it no faster.

#include <kjit/topk/kernel.cuh>
