// Adds memory, streams, events and graphs to the recording stand-in for libcuda, which it links. Kernels still do
// nothing, and any two events are a millisecond apart. With KJIT_IDLE_CUDA_STORES set, every launch outside a capture
// is taken for store_cache's, and carried out.

#include <cstddef>
#include <cstdlib>
#include <cstring>
#include <initializer_list>

#include "kernels/store_cache_params.h"

namespace {

constexpr int kSuccess = 0;

bool is_capturing = false;

int make_handle(void** handle) {
  static char object = 0;
  *handle = &object;
  return kSuccess;
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming)
#pragma GCC visibility push(default)
extern "C" {

int cuMemAlloc_v2(void** memory, std::size_t bytes) { return posix_memalign(memory, 256, bytes); }
int cuMemFree_v2(void* memory) {
  std::free(memory);
  return kSuccess;
}
int cuMemcpyHtoD_v2(void* target, const void* source, std::size_t bytes) {
  std::memcpy(target, source, bytes);
  return kSuccess;
}
int cuMemcpyDtoH_v2(void* target, const void* source, std::size_t bytes) {
  std::memcpy(target, source, bytes);
  return kSuccess;
}
int cuMemcpyDtoDAsync_v2(void*, const void*, std::size_t, void*) { return kSuccess; }
int cuMemsetD8_v2(void*, unsigned char, std::size_t) { return kSuccess; }
int cuCtxSynchronize() { return kSuccess; }

int cuStreamCreate(void** stream, unsigned) { return make_handle(stream); }
int cuStreamSynchronize(void*) { return kSuccess; }

int cuEventCreate(void** event, unsigned) { return make_handle(event); }
int cuEventRecord(void*, void*) { return kSuccess; }
int cuEventSynchronize(void*) { return kSuccess; }
int cuEventElapsedTime(float* milliseconds, void*, void*) {
  *milliseconds = 1;
  return kSuccess;
}

int cuLaunchKernelEx(const void*, void*, void** arguments, void**) {
  if (is_capturing || std::getenv("KJIT_IDLE_CUDA_STORES") == nullptr) return kSuccess;
  const auto& [k, v, slots, unit] = *static_cast<const kjit::kernels::StoreCacheParams*>(*arguments);
  for (kjit::i64 token = 0; token < slots.count; ++token) {
    const kjit::i64 slot = reinterpret_cast<const kjit::i64*>(slots.indices.data)[token];
    for (const auto& [source, source_stride, cache] : {k, v}) {
      std::memcpy(cache.at(slot, 0), source + token * source_stride, static_cast<std::size_t>(cache.stride));
    }
  }
  return kSuccess;
}

int cuStreamBeginCapture_v2(void*, int) {
  is_capturing = true;
  return kSuccess;
}
int cuStreamEndCapture(void*, void** graph) {
  is_capturing = false;
  return make_handle(graph);
}
int cuGraphInstantiateWithFlags(void** executable, void*, unsigned long long) { return make_handle(executable); }
int cuGraphLaunch(void*, void*) { return kSuccess; }
}
#pragma GCC visibility pop
// NOLINTEND(readability-identifier-naming)
