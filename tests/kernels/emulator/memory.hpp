#pragma once

// The emulated device's memory. Each allocation has exactly its size, so ASan sees the first byte of an overrun.

#include <cstddef>

namespace kjit::emulator {

void* allocate_global(std::size_t bytes);
void free_global(void* start);

/// While global memory is hidden, ASan reports any access to it as "use-after-poison".
void hide_global_memory(bool hidden);

/// Garbage, and hidden like the above until `reveal_shared`. Release it with `std::free`.
char* allocate_shared(std::size_t bytes);
void reveal_shared(char* start, std::size_t bytes);

}  // namespace kjit::emulator
