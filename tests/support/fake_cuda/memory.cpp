// libcuda's entry points for memory, streams, events and graphs. Device memory is host memory, and all work is done by
// the time that it has been submitted.

#include <algorithm>
#include <bit>
#include <cstdlib>
#include <span>

#include "machine.hpp"

using namespace fake_cuda;  // NOLINT(google-build-using-namespace): the driver's names are global.

namespace {

CUresult succeed() { return CUDA_SUCCESS; }

}  // namespace

// NOLINTBEGIN(readability-identifier-naming, readability-inconsistent-declaration-parameter-name)

CUresult cuModuleGetGlobal(CUdeviceptr* address, std::size_t* size, CUmodule module, const char* symbol) {
  return call(__func__, kContext, [&] {
    const auto found = module->variables.find(symbol);
    if (found == module->variables.end()) return CUDA_ERROR_NOT_FOUND;
    *size = found->second.size();
    return give(address, std::bit_cast<CUdeviceptr>(found->second.data()));
  });
}

/// Pinned memory is mapped one bit away from its host address, as it need not be at that address on a real system.
CUresult cuPointerGetAttribute(void* value, CUpointer_attribute which, CUdeviceptr address) {
  return call(__func__, kContext, [&] {
    const auto found = machine().known_memory.find(address);
    if (found == machine().known_memory.end()) return CUDA_ERROR_INVALID_VALUE;
    if (which == CU_POINTER_ATTRIBUTE_MEMORY_TYPE) return give(static_cast<CUmemorytype*>(value), found->second);
    return give(static_cast<CUdeviceptr*>(value), address | 1ULL << 56U);
  });
}

CUresult cuMemcpyAsync(CUdeviceptr to, CUdeviceptr from, std::size_t bytes, CUstream /*stream*/) {
  return call(__func__, kContext, [&] {
    std::memcpy(std::bit_cast<void*>(to), std::bit_cast<void*>(from), bytes);
    return CUDA_SUCCESS;
  });
}

/// Fills the map with its arguments: 32 bits for each of the address's halves, type, rank, swizzle, promotion and fill,
/// then five each for the shape, strides, box and steps.
CUresult cuTensorMapEncodeTiled(CUtensorMap* map, CUtensorMapDataType type, cuuint32_t rank, void* address,
                                const cuuint64_t* shape, const cuuint64_t* strides, const cuuint32_t* box,
                                const cuuint32_t* steps, CUtensorMapInterleave /*interleave*/,
                                CUtensorMapSwizzle swizzle, CUtensorMapL2promotion promotion,
                                CUtensorMapFloatOOBfill fill) {
  return call(__func__, kContext, [&] {
    const auto halves = std::bit_cast<std::array<cuuint32_t, 2>>(address);
    std::array<cuuint32_t, 32> words{halves[0], halves[1], type, rank, swizzle, promotion, fill};
    for (std::size_t dim = 0; dim < rank; ++dim) {
      words[7 + dim] = static_cast<cuuint32_t>(shape[dim]);
      words[12 + dim] = dim + 1 < rank ? static_cast<cuuint32_t>(strides[dim]) : 0;
      words[17 + dim] = box[dim];
      words[22 + dim] = steps[dim];
    }
    return give(map, std::bit_cast<CUtensorMap>(words));
  });
}

CUresult cuStreamCreate(CUstream* stream, unsigned /*flags*/) {
  return call(__func__, kContext, [&] { return give(stream, &machine().streams.emplace_back()); });
}
CUresult cuStreamDestroy(CUstream /*stream*/) { return call(__func__, kContext, succeed); }
CUresult cuStreamSynchronize(CUstream /*stream*/) { return call(__func__, kContext, succeed); }

CUresult cuEventCreate(CUevent* event, unsigned /*flags*/) {
  return call(__func__, kContext, [&] { return give(event, &machine().events.emplace_back()); });
}
CUresult cuEventDestroy(CUevent /*event*/) { return call(__func__, kContext, succeed); }
CUresult cuEventSynchronize(CUevent /*event*/) { return call(__func__, kContext, succeed); }
CUresult cuEventRecord(CUevent event, CUstream /*stream*/) {
  return call(__func__, kContext, [&] { return give(&event->microseconds, machine().microseconds); });
}

#undef cuEventElapsedTime  // CUDA 13 makes it stand for a later version.
extern "C" [[gnu::visibility("default")]] CUresult cuEventElapsedTime(float* milliseconds, CUevent start, CUevent end) {
  return call(__func__, kContext, [&] { return give(milliseconds, (end->microseconds - start->microseconds) / 1000); });
}

CUresult cuStreamIsCapturing(CUstream stream, CUstreamCaptureStatus* status) {
  return call(__func__, kContext, [&] { return give(status, machine().captures.count(stream)); });
}

CUresult cuStreamBeginCapture(CUstream stream, CUstreamCaptureMode /*mode*/) {
  return call(__func__, kContext, [&] { return give(&machine().captures[stream], &machine().graphs.emplace_back()); });
}

CUresult cuStreamEndCapture(CUstream stream, CUgraph* graph) {
  return call(__func__, kContext, [&] {
    const auto capture = machine().captures.extract(stream);
    return capture ? give(graph, capture.mapped()) : CUDA_ERROR_ILLEGAL_STATE;
  });
}

CUresult cuGraphInstantiateWithFlags(CUgraphExec* executable, CUgraph graph, unsigned long long /*flags*/) {
  return call(__func__, kContext, [&] {
    machine().executables.push_back({*graph});
    return give(executable, &machine().executables.back());
  });
}

/// As on a GPU that heats up, each replay is slower than the last by the share in KJIT_FAKE_CUDA_SLOWDOWN.
CUresult cuGraphLaunch(CUgraphExec executable, CUstream /*stream*/) {
  return call(__func__, kContext, [&] {
    const char* slowdown = std::getenv("KJIT_FAKE_CUDA_SLOWDOWN");  // NOLINT(concurrency-mt-unsafe)
    if (slowdown != nullptr) machine().pace *= 1 + std::strtod(slowdown, nullptr);
    machine().microseconds += machine().pace * executable->microseconds;
    return CUDA_SUCCESS;
  });
}
CUresult cuGraphDestroy(CUgraph /*graph*/) { return call(__func__, kContext, succeed); }
CUresult cuGraphExecDestroy(CUgraphExec /*executable*/) { return call(__func__, kContext, succeed); }

// NOLINTEND(readability-identifier-naming, readability-inconsistent-declaration-parameter-name)
