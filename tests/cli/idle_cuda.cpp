// Adds memory, streams, events and graphs to the recording stand-in for libcuda, which it links. Kernels still do
// nothing, and any two events are a millisecond apart. With KJIT_IDLE_CUDA_GARBLE set, downloads come back wrong.

#include <cstddef>
#include <cstdlib>
#include <cstring>

namespace {

constexpr int kSuccess = 0;
constexpr std::size_t kMemoryBytes = std::size_t{64} << 20U;

int make_handle(void** handle) {
  static char object = 0;
  *handle = &object;
  return kSuccess;
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming)
#pragma GCC visibility push(default)
extern "C" {

int cuMemGetInfo_v2(std::size_t* available, std::size_t* total) {
  *available = *total = kMemoryBytes;
  return kSuccess;
}
int cuMemAlloc_v2(void** memory, std::size_t bytes) { return posix_memalign(memory, 256, bytes); }
int cuMemFree_v2(void* memory) {
  std::free(memory);
  return kSuccess;
}
int cuMemcpyHtoD_v2(void* target, const void* source, std::size_t bytes) {
  std::memcpy(target, source, bytes);
  return kSuccess;
}
int cuMemcpyDtoH_v2(unsigned char* target, const void* source, std::size_t bytes) {
  std::memcpy(target, source, bytes);
  if (std::getenv("KJIT_IDLE_CUDA_GARBLE") != nullptr) ++*target;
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

int cuStreamBeginCapture_v2(void*, int) { return kSuccess; }
int cuStreamEndCapture(void*, void** graph) { return make_handle(graph); }
int cuGraphInstantiateWithFlags(void** executable, void*, unsigned long long) { return make_handle(executable); }
int cuGraphLaunch(void*, void*) { return kSuccess; }
}
#pragma GCC visibility pop
// NOLINTEND(readability-identifier-naming)
