#include "kernels/emulator/memory.hpp"

#include <sanitizer/asan_interface.h>

#include <cstdint>
#include <cstdlib>
#include <map>
#include <new>

namespace kjit::emulator {
namespace {

std::map<void*, std::size_t>& global_memory() {
  static auto* const kSizes = new std::map<void*, std::size_t>;
  return *kSizes;
}

char* allocate_garbage(std::size_t alignment, std::size_t bytes) {
  static std::uint32_t state = 1;
  void* memory = nullptr;
  if (posix_memalign(&memory, alignment, bytes) != 0) throw std::bad_alloc();
  auto* start = static_cast<char*>(memory);
  std::uint32_t word = state;
  for (std::size_t at = 0; at < bytes; ++at) start[at] = static_cast<char>((word += 0x9E3779B9) >> 24U);
  state = word;
  return start;
}

}  // namespace

void* allocate_global(std::size_t bytes) {
  return global_memory().emplace(allocate_garbage(256, bytes), bytes).first->first;
}

void free_global(void* start) {
  global_memory().erase(start);
  std::free(start);
}

void hide_global_memory(bool hidden) {
  static bool is_hidden = false;
  if (hidden == is_hidden) return;
  is_hidden = hidden;
  for (const auto& [start, bytes] : global_memory()) {
    (hidden ? __asan_poison_memory_region : __asan_unpoison_memory_region)(start, bytes);
  }
}

char* allocate_shared(std::size_t bytes) {
  char* start = allocate_garbage(16, bytes);
  __asan_poison_memory_region(start, bytes == 0 ? 1 : bytes);  // ASan makes an empty allocation one byte long.
  return start;
}

void reveal_shared(char* start, std::size_t bytes) { __asan_unpoison_memory_region(start, bytes); }

}  // namespace kjit::emulator
