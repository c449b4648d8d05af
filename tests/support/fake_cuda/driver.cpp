// libcuda's entry points, with the errors that cuda.h documents for them.

#include <algorithm>
#include <cstdio>
#include <span>
#include <utility>

#include "machine.hpp"

using namespace fake_cuda;  // NOLINT(google-build-using-namespace): the driver's names are global.

namespace {

constexpr int kMultiprocessors = 132;
constexpr int kSharedBytesWithoutOptIn = 48 * 1024;

bool exists(CUdevice device) { return device >= 0 && device < std::ssize(machine().devices); }
const fake_cuda::Device& device_of(CUdevice device) { return machine().devices[static_cast<std::size_t>(device)]; }
const fake_cuda::Device& current_device() { return device_of(this_thread().current()->device); }

/// Null for any other stream, which may be a made-up handle.
CUstream as_green(const void* stream) {
  for (CUstream_st& green : machine().green_streams) {
    if (&green == stream) return &green;
  }
  return nullptr;
}

std::uint64_t multiprocessors_of(const void* stream) {
  return static_cast<std::uint64_t>(as_green(stream) != nullptr ? as_green(stream)->multiprocessors : kMultiprocessors);
}

CUresult describe(CUresult error, const char** out, bool as_name) {
  const auto is = [&](const char* name, const char* words) { return give(out, as_name ? name : words); };
  switch (error) {
#define KJIT_ERROR(name, words) \
  case name:                    \
    return is(#name, words)
    KJIT_ERROR(CUDA_SUCCESS, "no error");
    KJIT_ERROR(CUDA_ERROR_INVALID_VALUE, "invalid argument");
    KJIT_ERROR(CUDA_ERROR_OUT_OF_MEMORY, "out of memory");
    KJIT_ERROR(CUDA_ERROR_NOT_INITIALIZED, "initialization error");
    KJIT_ERROR(CUDA_ERROR_NO_DEVICE, "no CUDA-capable device is detected");
    KJIT_ERROR(CUDA_ERROR_INVALID_DEVICE, "invalid device ordinal");
    KJIT_ERROR(CUDA_ERROR_INVALID_IMAGE, "device kernel image is invalid");
    KJIT_ERROR(CUDA_ERROR_INVALID_CONTEXT, "invalid device context");
    KJIT_ERROR(CUDA_ERROR_NO_BINARY_FOR_GPU, "no kernel image is available for execution on the device");
    KJIT_ERROR(CUDA_ERROR_INVALID_HANDLE, "invalid resource handle");
    KJIT_ERROR(CUDA_ERROR_NOT_FOUND, "named symbol not found");
    KJIT_ERROR(CUDA_ERROR_CONTEXT_IS_DESTROYED, "context is destroyed");
    KJIT_ERROR(CUDA_ERROR_ASSERT, "device-side assert triggered");
    KJIT_ERROR(CUDA_ERROR_NOT_SUPPORTED, "operation not supported");
    KJIT_ERROR(CUDA_ERROR_INVALID_CLUSTER_SIZE, "a kernel launch error has occurred due to cluster misconfiguration");
#undef KJIT_ERROR
    default:
      *out = nullptr;
      return CUDA_ERROR_INVALID_VALUE;
  }
}

FakeCudaLaunch read_launch(const CUlaunchConfig& config, CUfunction function) {
  FakeCudaLaunch launch{.symbol = function->symbol.c_str(),
                        .function = function,
                        .context = this_thread().current(),
                        .stream = config.hStream,
                        .arguments = nullptr,
                        .argument_bytes = 0,
                        .device = this_thread().current()->device,
                        .grid = {config.gridDimX, config.gridDimY, config.gridDimZ},
                        .block = {config.blockDimX, config.blockDimY, config.blockDimZ},
                        .cluster = {},
                        .shared_bytes = config.sharedMemBytes,
                        .pdl = 0,
                        .cooperative = 0,
                        .captured = machine().captures.contains(config.hStream) ? 1 : 0};
  for (const CUlaunchAttribute& attribute : std::span(config.attrs, config.numAttrs)) {
    if (attribute.id == CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION) {
      launch.pdl = attribute.value.programmaticStreamSerializationAllowed;
    } else if (attribute.id == CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION) {
      std::memcpy(launch.cluster, &attribute.value.clusterDim, sizeof(launch.cluster));
    } else if (attribute.id == CU_LAUNCH_ATTRIBUTE_COOPERATIVE) {
      launch.cooperative = attribute.value.cooperative;
    }
  }
  return launch;
}

std::uint64_t volume(std::span<const std::uint32_t, 3> sizes) { return std::uint64_t{sizes[0]} * sizes[1] * sizes[2]; }

/// Threads and shared memory limit it. Registers don't.
std::uint64_t blocks_per_multiprocessor(const CUfunc_st& function, std::uint64_t threads, std::uint64_t shared_bytes) {
  constexpr std::uint64_t kReserved = 1024;
  const std::uint64_t used = shared_bytes + static_cast<std::uint64_t>(function.image.shared_bytes) + kReserved;
  return std::min<std::uint64_t>(
      {32, 2048 / threads, (static_cast<std::uint64_t>(current_device().shared_bytes) + kReserved) / used});
}

CUresult check_launch(const FakeCudaLaunch& launch, const CUfunc_st& function) {
  if (function.context_id != this_thread().current()->id) return CUDA_ERROR_INVALID_HANDLE;
  if (volume(launch.grid) == 0 || launch.grid[1] > 65535 || launch.grid[2] > 65535 || volume(launch.block) == 0 ||
      volume(launch.block) > 1024 || std::cmp_greater(launch.shared_bytes, function.max_dynamic_shared_bytes)) {
    return CUDA_ERROR_INVALID_VALUE;
  }
  const bool clustered = volume(launch.cluster) > 0;
  if ((clustered || launch.pdl != 0) && current_device().sm < 90) return CUDA_ERROR_NOT_SUPPORTED;
  if (volume(launch.cluster) > (function.large_clusters ? 16U : 8U)) return CUDA_ERROR_INVALID_CLUSTER_SIZE;
  if (volume(launch.cluster) > multiprocessors_of(launch.stream)) return CUDA_ERROR_INVALID_CLUSTER_SIZE;
  for (int axis = 0; clustered && axis < 3; ++axis) {
    if (launch.grid[axis] % launch.cluster[axis] != 0) return CUDA_ERROR_INVALID_CLUSTER_SIZE;
  }
  return CUDA_SUCCESS;
}

void record(const FakeCudaLaunch& launch, const CUfunc_st& function, void** arguments) {
  fake_cuda::RecordedLaunch& kept = machine().launches.emplace_back();
  for (const auto& [position, parameter] : function.image.parameters) {
    kept.arguments.resize(parameter.offset);
    kept.arguments.append(static_cast<const char*>(arguments[position]), parameter.size);
  }
  kept.launch = launch;
  kept.launch.arguments = kept.arguments.data();
  kept.launch.argument_bytes = static_cast<std::uint32_t>(kept.arguments.size());
  if (machine().hook == nullptr) return;
  (launch.captured != 0 ? machine().captures[launch.stream]->microseconds : machine().microseconds) +=
      machine().hook(&kept.launch);
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming, readability-inconsistent-declaration-parameter-name)

CUresult cuInit(unsigned /*flags*/) {
  return call(__func__, kNothing, [] {
    if (machine().devices.empty()) return CUDA_ERROR_NO_DEVICE;
    if (machine().initialized_in == 0) machine().initialized_in = getpid();
    return machine().initialized_in == getpid() ? CUDA_SUCCESS : CUDA_ERROR_NOT_INITIALIZED;
  });
}

CUresult cuDriverGetVersion(int* version) {
  return call(__func__, kNothing, [&] { return give(version, machine().version); });
}

CUresult cuGetErrorName(CUresult error, const char** name) { return describe(error, name, true); }
CUresult cuGetErrorString(CUresult error, const char** words) { return describe(error, words, false); }

CUresult cuDeviceGetCount(int* count) {
  return call(__func__, kInit, [&] { return give(count, machine().devices.size()); });
}

CUresult cuDeviceGetName(char* name, int size, CUdevice device) {
  return call(__func__, kInit, [&] {
    if (!exists(device)) return CUDA_ERROR_INVALID_DEVICE;
    static_cast<void>(std::snprintf(name, static_cast<std::size_t>(size), "Stand-in GPU %d", device));
    return CUDA_SUCCESS;
  });
}

CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute which, CUdevice device) {
  return call(__func__, kInit, [&] {
    if (!exists(device)) return CUDA_ERROR_INVALID_DEVICE;
    const fake_cuda::Device& gpu = device_of(device);
    if (which == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) return give(value, gpu.sm / 10);
    if (which == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR) return give(value, gpu.sm % 10);
    if (which == CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT) return give(value, kMultiprocessors);
    if (which == CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN) return give(value, gpu.shared_bytes);
    return CUDA_ERROR_INVALID_VALUE;
  });
}

CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice device) {
  return call(__func__, kInit, [&] {
    return exists(device) ? give(context, machine().retain_primary(device)) : CUDA_ERROR_INVALID_DEVICE;
  });
}

CUresult cuCtxGetCurrent(CUcontext* context) {
  return call(__func__, kInit, [&] { return give(context, this_thread().current()); });
}

CUresult cuCtxGetId(CUcontext context, unsigned long long* id) {
  return call(__func__, context != nullptr ? kInit : kContext, [&] {
    const CUctx_st& asked = context != nullptr ? *context : *this_thread().current();
    // The real ids may start from 0.
    return asked.id != 0 ? give(id, asked.id - 1) : CUDA_ERROR_CONTEXT_IS_DESTROYED;
  });
}

CUresult cuCtxGetDevice(CUdevice* device) {
  return call(__func__, kInit, [&] {
    const CUctx_st* current = this_thread().current();
    return current != nullptr ? give(device, current->device) : CUDA_ERROR_INVALID_CONTEXT;
  });
}

CUresult cuCtxPushCurrent(CUcontext context) {
  return call(__func__, kInit, [&] {
    fake_cuda::Thread& thread = this_thread();
    if (context == nullptr || thread.depth == thread.stack.size()) return CUDA_ERROR_INVALID_VALUE;
    return give(&thread.stack[thread.depth++], context);
  });
}

CUresult cuCtxPopCurrent(CUcontext* context) {
  return call(__func__, kInit, [&] {
    fake_cuda::Thread& thread = this_thread();
    return thread.depth > 0 ? give(context, thread.stack[--thread.depth]) : CUDA_ERROR_INVALID_CONTEXT;
  });
}

CUresult cuStreamGetCtx(CUstream stream, CUcontext* context) {
  return call(__func__, kInit, [&] {
    if (CUstream green = as_green(stream)) return give(context, &green->context);
    return this_thread().current() != nullptr ? give(context, this_thread().current()) : CUDA_ERROR_INVALID_CONTEXT;
  });
}

CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode* mode) {
  return call(__func__, kInit, [&] { return give(mode, std::exchange(this_thread().capture_mode, *mode)); });
}

CUresult cuModuleLoadData(CUmodule* module, const void* image) {
  return call(__func__, kContext, [&] {
    const std::optional<fake_cuda::Cubin> cubin = fake_cuda::read_cubin(static_cast<const char*>(image));
    if (!cubin) return CUDA_ERROR_INVALID_IMAGE;
    const int sm = current_device().sm;
    if (cubin->sm / 10 != sm / 10 || cubin->sm > sm) return CUDA_ERROR_NO_BINARY_FOR_GPU;
    CUmod_st& loaded = machine().modules.emplace_back();
    for (const auto& [symbol, kernel] : cubin->kernels) {
      loaded.functions[symbol] = {symbol, kernel, this_thread().current()->id,
                                  kSharedBytesWithoutOptIn - kernel.shared_bytes};
    }
    for (const auto& [symbol, size] : cubin->variables) loaded.variables[symbol].resize(size);
    return give(module, &loaded);
  });
}

CUresult cuModuleUnload(CUmodule module) {
  return call(__func__, kContext, [&] {
    module->functions.clear();
    return CUDA_SUCCESS;
  });
}

CUresult cuModuleGetFunction(CUfunction* function, CUmodule module, const char* symbol) {
  return call(__func__, kContext, [&] {
    const auto found = module->functions.find(symbol);
    return found != module->functions.end() ? give(function, &found->second) : CUDA_ERROR_NOT_FOUND;
  });
}

CUresult cuFuncGetAttribute(int* value, CUfunction_attribute which, CUfunction function) {
  return call(__func__, kContext, [&] {
    if (which == CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES) return give(value, function->image.shared_bytes);
    if (which == CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK) return give(value, 1024);
    if (which == CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES)
      return give(value, function->max_dynamic_shared_bytes);
    return CUDA_ERROR_INVALID_VALUE;
  });
}

CUresult cuFuncSetAttribute(CUfunction function, CUfunction_attribute which, int value) {
  return call(__func__, kContext, [&] {
    if (which == CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES && value >= 0 &&
        value + function->image.shared_bytes <= current_device().shared_bytes) {
      return give(&function->max_dynamic_shared_bytes, value);
    }
    if (which == CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED && current_device().sm >= 90) {
      return give(&function->large_clusters, value);
    }
    return CUDA_ERROR_INVALID_VALUE;
  });
}

CUresult cuOccupancyMaxActiveClusters(int* count, CUfunction function, const CUlaunchConfig* config) {
  return call(__func__, kContext, [&] {
    const FakeCudaLaunch launch = read_launch(*config, function);
    if (const CUresult result = check_launch(launch, *function); result != CUDA_SUCCESS) return result;
    if (volume(launch.cluster) == 0) return CUDA_ERROR_INVALID_VALUE;
    return give(count, multiprocessors_of(launch.stream) / volume(launch.cluster));
  });
}

CUresult cuOccupancyMaxActiveBlocksPerMultiprocessor(int* count, CUfunction function, int threads,
                                                     std::size_t shared_bytes) {
  return call(__func__, kContext, [&] {
    if (threads <= 0) return CUDA_ERROR_INVALID_VALUE;
    return give(count, blocks_per_multiprocessor(*function, static_cast<std::uint64_t>(threads), shared_bytes));
  });
}

#if CUDA_VERSION >= 12040
CUresult cuCtxGetDevResource(CUcontext context, CUdevResource* resource, CUdevResourceType /*type*/) {
  // A green stream starts with its context.
  return call(__func__, kInit, [&] { return give(&resource->sm.smCount, multiprocessors_of(context)); });
}
#endif

CUresult cuLaunchKernelEx(const CUlaunchConfig* config, CUfunction function, void** arguments, void** /*extra*/) {
  return call(__func__, kContext, [&] {
    const FakeCudaLaunch launch = read_launch(*config, function);
    const CUresult result = check_launch(launch, *function);
    if (result == CUDA_SUCCESS && machine().recording) record(launch, *function, arguments);
    return result;
  });
}

// NOLINTEND(readability-identifier-naming, readability-inconsistent-declaration-parameter-name)
