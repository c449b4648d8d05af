#pragma once

#include <cuda.h>
#include <cudaTypedefs.h>

#include <string>
#include <string_view>
#include <type_traits>

#include "base/shared_library.hpp"

namespace kjit {

/// libcuda's entry points. Loading it initializes nothing.
///
/// Each is pinned by its exported name, whose signature never changes, to the typedef of that version. The plain names
/// in cuda.h move on with the toolkit: CUDA 13 gave cuCtxGetDevice a second parameter.
struct DriverApi {
  /// An empty path means the system's.
  explicit DriverApi(const Path& path) : library("the CUDA driver", path.empty() ? "libcuda.so.1" : path) {}

  SharedLibrary library;
#define KJIT_CUDA(member, type, symbol) type member = library.find<std::remove_pointer_t<type>>(symbol)
  KJIT_CUDA(init, PFN_cuInit_v2000, "cuInit");
  KJIT_CUDA(driver_version, PFN_cuDriverGetVersion_v2020, "cuDriverGetVersion");
  KJIT_CUDA(error_name, PFN_cuGetErrorName_v6000, "cuGetErrorName");
  KJIT_CUDA(error_string, PFN_cuGetErrorString_v6000, "cuGetErrorString");
  KJIT_CUDA(device_count, PFN_cuDeviceGetCount_v2000, "cuDeviceGetCount");
  KJIT_CUDA(device_name, PFN_cuDeviceGetName_v2000, "cuDeviceGetName");
  KJIT_CUDA(device_attribute, PFN_cuDeviceGetAttribute_v2000, "cuDeviceGetAttribute");
  KJIT_CUDA(retain_primary_context, PFN_cuDevicePrimaryCtxRetain_v7000, "cuDevicePrimaryCtxRetain");
  KJIT_CUDA(current_context, PFN_cuCtxGetCurrent_v4000, "cuCtxGetCurrent");
  KJIT_CUDA(context_id, PFN_cuCtxGetId_v12000, "cuCtxGetId");
  KJIT_CUDA(context_device, PFN_cuCtxGetDevice_v2000, "cuCtxGetDevice");
  KJIT_CUDA(push_context, PFN_cuCtxPushCurrent_v4000, "cuCtxPushCurrent_v2");
  KJIT_CUDA(pop_context, PFN_cuCtxPopCurrent_v4000, "cuCtxPopCurrent_v2");
  KJIT_CUDA(stream_context, PFN_cuStreamGetCtx_v9020, "cuStreamGetCtx");
  KJIT_CUDA(exchange_capture_mode, PFN_cuThreadExchangeStreamCaptureMode_v10010, "cuThreadExchangeStreamCaptureMode");
  KJIT_CUDA(load_module, PFN_cuModuleLoadData_v2000, "cuModuleLoadData");
  KJIT_CUDA(unload_module, PFN_cuModuleUnload_v2000, "cuModuleUnload");
  KJIT_CUDA(module_function, PFN_cuModuleGetFunction_v2000, "cuModuleGetFunction");
  KJIT_CUDA(function_attribute, PFN_cuFuncGetAttribute_v2020, "cuFuncGetAttribute");
  KJIT_CUDA(set_function_attribute, PFN_cuFuncSetAttribute_v9000, "cuFuncSetAttribute");
  KJIT_CUDA(max_active_clusters, PFN_cuOccupancyMaxActiveClusters_v11070, "cuOccupancyMaxActiveClusters");
  KJIT_CUDA(launch, PFN_cuLaunchKernelEx_v11060, "cuLaunchKernelEx");
#undef KJIT_CUDA

  /// "CUDA_ERROR_INVALID_VALUE (invalid argument)".
  std::string describe(CUresult result) const {
    const char* name = nullptr;
    const char* words = nullptr;
    error_name(result, &name);
    error_string(result, &words);
    if (name == nullptr || words == nullptr) return text("CUDA error {}", static_cast<int>(result));
    if (result != CUDA_ERROR_NOT_INITIALIZED) return text("{} ({})", name, words);
    // kjit calls cuInit before all else, so it meets this error in only one way.
    return text(
        "{} ({}), as in a process that was forked after its parent started CUDA; fork before the first launch, or "
        "spawn "
        "the process",
        name, words);
  }

  /// Throws kDriver: "cannot <action>: <error>".
  void check(CUresult result, std::string_view action) const {
    if (result != CUDA_SUCCESS) fail(ErrorKind::kDriver, "cannot {}: {}", action, describe(result));
  }
};

/// Makes a context current for a scope, unless it already is.
class ContextScope {
 public:
  ContextScope(const DriverApi& api, CUcontext context) {
    CUcontext current = nullptr;
    if (api.current_context(&current) == CUDA_SUCCESS && current == context) return;
    api.check(api.push_context(context), "switch to the kernel's context");
    pushed_through_ = &api;
  }
  ContextScope(const ContextScope&) = delete;
  ContextScope& operator=(const ContextScope&) = delete;
  ~ContextScope() {
    CUcontext popped = nullptr;
    if (pushed_through_ != nullptr) pushed_through_->pop_context(&popped);
  }

 private:
  const DriverApi* pushed_through_ = nullptr;
};

}  // namespace kjit
