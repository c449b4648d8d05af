// The part of libcuda that kjit and the tests call. There is one device with one context, and a launch has finished by
// the time it returns. Cubins are ignored: a function is the host instantiation with the same name.

#include <cuda.h>
#include <cxxabi.h>
#include <dlfcn.h>

#include <algorithm>
#include <bit>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <iostream>
#include <map>
#include <memory>
#include <mutex>
#include <span>
#include <string>
#include <vector>

#include "kernels/emulator/grid.hpp"
#include "kernels/emulator/instances.hpp"
#include "kernels/emulator/memory.hpp"

// NOLINTBEGIN(readability-identifier-naming, readability-inconsistent-declaration-parameter-name)

struct CUctx_st {};

struct CUfunc_st {
  kjit::emulator::Binder bind;
  unsigned max_shared_bytes = 48 << 10;
  unsigned max_cluster = 8;
};

struct CUgraph_st {
  std::vector<std::function<void()>> launches;
};

struct CUgraphExec_st : CUgraph_st {};

struct CUstream_st {
  std::unique_ptr<CUgraph_st> capture;
};

namespace kjit::emulator {
namespace {

int setting(const char* variable, int fallback) {
  const char* value = std::getenv(variable);
  return value != nullptr ? std::stoi(value) : fallback;
}

struct Device {
  int arch = setting("KJIT_EMULATED_ARCH", 90);
  int multiprocessors = setting("KJIT_EMULATED_MULTIPROCESSORS", 16);
  int max_shared_bytes = (arch == 90 || arch == 100 ? 227 : arch == 80 ? 163 : 99) << 10;

  std::mutex mutex;  ///< For the fault, memory and the one running grid.
  CUresult fault = CUDA_SUCCESS;
  CUctx_st context;
  std::map<std::string, CUfunc_st> functions;
};

Device& device() {
  static auto* const kDevice = new Device;
  return *kDevice;
}

thread_local std::vector<CUcontext> context_stack;

CUresult in_context() { return context_stack.empty() ? CUDA_ERROR_INVALID_CONTEXT : CUDA_SUCCESS; }

template <class T, class Value>
CUresult give(T* out, Value value) {
  *out = static_cast<T>(value);
  return CUDA_SUCCESS;
}

/// After a fault, the context refuses all work.
template <class Work>
CUresult perform(const Work& work) {
  const std::scoped_lock lock(device().mutex);
  if (device().fault == CUDA_SUCCESS) work();
  return device().fault;
}

Grid grid_of(const CUlaunchConfig& config) {
  Grid grid{.blocks = {config.gridDimX, config.gridDimY, config.gridDimZ},
            .threads = {config.blockDimX, config.blockDimY, config.blockDimZ},
            .shared_bytes = config.sharedMemBytes};
  for (const CUlaunchAttribute& attribute : std::span(config.attrs, config.numAttrs)) {
    const CUlaunchAttributeValue& value = attribute.value;
    if (attribute.id == CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION) {
      grid.pdl = value.programmaticStreamSerializationAllowed != 0;
    } else if (attribute.id == CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION) {
      grid.cluster = {value.clusterDim.x, value.clusterDim.y, value.clusterDim.z};
    }
  }
  return grid;
}

bool fits(const Grid& grid, const CUfunc_st& function) {
  const auto& [blocks, threads, cluster, shared_bytes, pdl] = grid;
  const unsigned max_cluster =
      device().arch >= 90 ? std::min(function.max_cluster, static_cast<unsigned>(device().multiprocessors)) : 1;
  return blocks.count() > 0 && blocks.y <= 65535 && blocks.z <= 65535 && threads.count() > 0 &&
         threads.count() <= 1024 && threads.z <= 64 && shared_bytes <= function.max_shared_bytes &&
         cluster.count() > 0 && cluster.count() <= max_cluster && blocks.x % cluster.x == 0 &&
         blocks.y % cluster.y == 0 && blocks.z % cluster.z == 0;
}

/// A kernel's fault is reported by a later call, not by its launch.
CUresult enqueue(const std::function<void()>& launch) {
  const std::scoped_lock lock(device().mutex);
  const CUresult earlier = device().fault;
  if (earlier == CUDA_SUCCESS) launch();
  return earlier;
}

}  // namespace

void add_instance(void* kernel, Binder binder) {
  Dl_info symbol{};
  if (dladdr(kernel, &symbol) == 0 || symbol.dli_sname == nullptr) fail("a kernel's instance is not exported");
  device().functions[symbol.dli_sname].bind = std::move(binder);
}

}  // namespace kjit::emulator

using namespace kjit::emulator;  // NOLINT(google-build-using-namespace): the driver's names are global.

CUresult cuInit(unsigned /*flags*/) { return CUDA_SUCCESS; }
CUresult cuDriverGetVersion(int* version) { return give(version, 99000); }  // No NVRTC is too new.

CUresult cuGetErrorName(CUresult error, const char** name) {
  static const std::map<CUresult, const char*> kNames{{CUDA_SUCCESS, "CUDA_SUCCESS"},
                                                      {CUDA_ERROR_INVALID_VALUE, "CUDA_ERROR_INVALID_VALUE"},
                                                      {CUDA_ERROR_INVALID_CONTEXT, "CUDA_ERROR_INVALID_CONTEXT"},
                                                      {CUDA_ERROR_NOT_FOUND, "CUDA_ERROR_NOT_FOUND"},
                                                      {CUDA_ERROR_ASSERT, "CUDA_ERROR_ASSERT"}};
  return kNames.contains(error) ? give(name, kNames.at(error)) : CUDA_ERROR_INVALID_VALUE;
}
CUresult cuGetErrorString(CUresult /*error*/, const char** words) { return give(words, "from the emulator"); }

CUresult cuDeviceGetCount(int* count) { return give(count, 1); }

CUresult cuDeviceGetName(char* name, int size, CUdevice /*device*/) {
  std::snprintf(name, static_cast<std::size_t>(size), "kjit's emulator");
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute attribute, CUdevice /*device*/) {
  switch (attribute) {
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR:
      return give(value, device().arch / 10);
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR:
      return give(value, device().arch % 10);
    case CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT:
      return give(value, device().multiprocessors);
    case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN:
      return give(value, device().max_shared_bytes);
    default:
      return CUDA_ERROR_INVALID_VALUE;
  }
}

CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice /*device*/) { return give(context, &device().context); }
CUresult cuCtxGetCurrent(CUcontext* context) {
  return give(context, context_stack.empty() ? nullptr : context_stack.back());
}
CUresult cuCtxGetDevice(CUdevice* ordinal) { return context_stack.empty() ? in_context() : give(ordinal, 0); }
CUresult cuCtxSynchronize() {
  return perform([] {});
}

CUresult cuCtxGetId(CUcontext context, unsigned long long* id) {
  return context == nullptr && context_stack.empty() ? in_context() : give(id, 1);
}

CUresult cuCtxPushCurrent(CUcontext context) {
  context_stack.push_back(context);
  return CUDA_SUCCESS;
}

CUresult cuCtxPopCurrent(CUcontext* context) {
  if (context_stack.empty()) return in_context();
  *context = context_stack.back();
  context_stack.pop_back();
  return CUDA_SUCCESS;
}

CUresult cuMemAllocHost(void** start, std::size_t bytes) {
  return perform([&] { *start = allocate_global(bytes); });
}
CUresult cuMemFreeHost(void* start) {
  return perform([&] { free_global(start); });
}
CUresult cuMemAlloc(CUdeviceptr* start, std::size_t bytes) {
  return perform([&] { *start = std::bit_cast<CUdeviceptr>(allocate_global(bytes)); });
}
CUresult cuMemFree(CUdeviceptr start) {
  return perform([&] { free_global(std::bit_cast<void*>(start)); });
}
CUresult cuMemcpyHtoD(CUdeviceptr to, const void* from, std::size_t bytes) {
  return perform([&] { std::memcpy(std::bit_cast<void*>(to), from, bytes); });
}
CUresult cuMemcpyDtoH(void* to, CUdeviceptr from, std::size_t bytes) {
  return perform([&] { std::memcpy(to, std::bit_cast<void*>(from), bytes); });
}
CUresult cuMemsetD8(CUdeviceptr start, unsigned char byte, std::size_t bytes) {
  return perform([&] { std::memset(std::bit_cast<void*>(start), byte, bytes); });
}

CUresult cuModuleLoadData(CUmodule* module, const void* /*cubin*/) {
  *module = nullptr;
  return in_context();
}

CUresult cuModuleUnload(CUmodule /*module*/) { return in_context(); }

CUresult cuModuleGetFunction(CUfunction* function, CUmodule /*module*/, const char* symbol) {
  if (device().functions.contains(symbol)) return give(function, &device().functions.at(symbol));
  const std::unique_ptr<char, void (*)(void*)> name(abi::__cxa_demangle(symbol, nullptr, nullptr, nullptr), std::free);
  std::cerr << "emulator: no \"// Emulated:\" line of a test gives " << (name ? name.get() : symbol) << '\n';
  return CUDA_ERROR_NOT_FOUND;
}

CUresult cuFuncGetAttribute(int* value, CUfunction_attribute attribute, CUfunction /*function*/) {
  return attribute == CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES ? give(value, 0) : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuFuncSetAttribute(CUfunction function, CUfunction_attribute attribute, int value) {
  if (attribute == CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES && value <= device().max_shared_bytes) {
    return give(&function->max_shared_bytes, value);
  }
  if (attribute == CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED)
    return give(&function->max_cluster, value != 0 ? 16 : 8);
  return CUDA_ERROR_INVALID_VALUE;
}

/// Threads and shared memory limit it. Registers don't.
CUresult cuOccupancyMaxActiveClusters(int* count, CUfunction function, const CUlaunchConfig* config) {
  const Grid grid = grid_of(*config);
  if (!fits(grid, *function)) return CUDA_ERROR_INVALID_VALUE;
  constexpr int kReservedBytes = 1024;
  const int by_memory =
      (device().max_shared_bytes + kReservedBytes) / (static_cast<int>(grid.shared_bytes) + kReservedBytes);
  const int per_multiprocessor = std::min({32, by_memory, 2048 / static_cast<int>(grid.threads.count())});
  return give(count, device().multiprocessors * per_multiprocessor / static_cast<int>(grid.cluster.count()));
}

CUresult cuLaunchKernelEx(const CUlaunchConfig* config, CUfunction function, void** arguments, void** /*extra*/) {
  if (context_stack.empty()) return in_context();
  const Grid grid = grid_of(*config);
  if (!fits(grid, *function)) return CUDA_ERROR_INVALID_VALUE;
  auto launch = [grid, kernel = function->bind(arguments)] {
    if (!run(grid, kernel)) device().fault = CUDA_ERROR_ASSERT;
  };
  if (config->hStream == nullptr || !config->hStream->capture) return enqueue(launch);
  config->hStream->capture->launches.emplace_back(std::move(launch));
  return CUDA_SUCCESS;
}

CUresult cuStreamCreate(CUstream* stream, unsigned /*flags*/) { return give(stream, new CUstream_st); }
CUresult cuStreamGetCtx(CUstream /*stream*/, CUcontext* context) { return give(context, &device().context); }
CUresult cuStreamDestroy(CUstream stream) {
  return perform([&] { delete stream; });
}
CUresult cuStreamSynchronize(CUstream /*stream*/) {
  return perform([] {});
}

CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode* /*mode*/) { return CUDA_SUCCESS; }
CUresult cuStreamBeginCapture(CUstream stream, CUstreamCaptureMode /*mode*/) {
  return perform([&] { stream->capture = std::make_unique<CUgraph_st>(); });
}
CUresult cuStreamEndCapture(CUstream stream, CUgraph* graph) { return give(graph, stream->capture.release()); }
CUresult cuGraphInstantiateWithFlags(CUgraphExec* executable, CUgraph graph, unsigned long long /*flags*/) {
  return give(executable, new CUgraphExec_st{*graph});
}
CUresult cuGraphDestroy(CUgraph graph) {
  return perform([&] { delete graph; });
}
CUresult cuGraphExecDestroy(CUgraphExec executable) {
  return perform([&] { delete executable; });
}

CUresult cuGraphLaunch(CUgraphExec executable, CUstream /*stream*/) {
  return enqueue([&] {
    for (const std::function<void()>& launch : executable->launches) launch();
  });
}

// NOLINTEND(readability-identifier-naming, readability-inconsistent-declaration-parameter-name)
