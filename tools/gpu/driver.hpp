#pragma once

#include <cuda.h>
#include <cudaTypedefs.h>

#include <atomic>
#include <filesystem>
#include <string>
#include <string_view>

namespace kjit::gpu {

/// libcuda, opened at run time and never closed.
///
/// Each function is pinned by its exported name to the typedef of that version, and is looked up at its first call. So
/// a stand-in library needs to export only what a program really uses.
class Driver {
 public:
  template <class Pointer>
  class Function {
   public:
    Function(const Driver* driver, const char* symbol) : driver_(driver), symbol_(symbol) {}

    /// Throws if the library lacks it.
    Pointer get() const {
      if (address_ == nullptr) address_ = driver_->find(symbol_);
      return reinterpret_cast<Pointer>(address_.load());
    }

    /// Throws for any result but success.
    template <class... Args>
    void operator()(Args... args) const {
      driver_->check(get()(args...), symbol_);
    }

    /// For destructors, which can do nothing about a failure or a missing function.
    template <class... Args>
    void quietly(Args... args) const noexcept {
      if (void* address = driver_->try_find(symbol_)) reinterpret_cast<Pointer>(address)(args...);
    }

   private:
    const Driver* driver_;
    const char* symbol_;
    mutable std::atomic<void*> address_ = nullptr;
  };

  /// An empty path means the system's.
  explicit Driver(const std::filesystem::path& library);
  Driver(const Driver&) = delete;
  Driver& operator=(const Driver&) = delete;
  ~Driver() = default;

  /// "CUDA_ERROR_INVALID_VALUE".
  std::string name_of(CUresult result) const;
  /// Throws kDriver, naming the call and the error.
  void check(CUresult result, std::string_view call) const;

  Function<PFN_cuInit_v2000> init{this, "cuInit"};
  Function<PFN_cuDevicePrimaryCtxRetain_v7000> retain_primary_context{this, "cuDevicePrimaryCtxRetain"};
  Function<PFN_cuCtxPushCurrent_v4000> push_context{this, "cuCtxPushCurrent_v2"};
  Function<PFN_cuCtxPopCurrent_v4000> pop_context{this, "cuCtxPopCurrent_v2"};
  Function<PFN_cuCtxSynchronize_v2000> synchronize{this, "cuCtxSynchronize"};

  Function<PFN_cuMemGetInfo_v3020> memory_info{this, "cuMemGetInfo_v2"};
  Function<PFN_cuMemAlloc_v3020> allocate{this, "cuMemAlloc_v2"};
  Function<PFN_cuMemFree_v3020> release{this, "cuMemFree_v2"};
  Function<PFN_cuMemcpyHtoD_v3020> upload{this, "cuMemcpyHtoD_v2"};
  Function<PFN_cuMemcpyDtoH_v3020> download{this, "cuMemcpyDtoH_v2"};
  Function<PFN_cuMemcpyDtoDAsync_v3020> copy{this, "cuMemcpyDtoDAsync_v2"};
  Function<PFN_cuMemsetD8_v3020> fill{this, "cuMemsetD8_v2"};

  Function<PFN_cuStreamCreate_v2000> create_stream{this, "cuStreamCreate"};
  Function<PFN_cuStreamDestroy_v4000> destroy_stream{this, "cuStreamDestroy_v2"};
  Function<PFN_cuStreamSynchronize_v2000> synchronize_stream{this, "cuStreamSynchronize"};

  Function<PFN_cuEventCreate_v2000> create_event{this, "cuEventCreate"};
  Function<PFN_cuEventDestroy_v4000> destroy_event{this, "cuEventDestroy_v2"};
  Function<PFN_cuEventRecord_v2000> record_event{this, "cuEventRecord"};
  Function<PFN_cuEventSynchronize_v2000> synchronize_event{this, "cuEventSynchronize"};
  Function<PFN_cuEventElapsedTime_v2000> elapsed_time{this, "cuEventElapsedTime"};

  Function<PFN_cuStreamBeginCapture_v10010> begin_capture{this, "cuStreamBeginCapture_v2"};
  Function<PFN_cuStreamEndCapture_v10000> end_capture{this, "cuStreamEndCapture"};
  Function<PFN_cuGraphInstantiateWithFlags_v11040> instantiate_graph{this, "cuGraphInstantiateWithFlags"};
  Function<PFN_cuGraphLaunch_v10000> launch_graph{this, "cuGraphLaunch"};
  Function<PFN_cuGraphDestroy_v10000> destroy_graph{this, "cuGraphDestroy"};
  Function<PFN_cuGraphExecDestroy_v10000> destroy_executable{this, "cuGraphExecDestroy"};

  Function<PFN_cuLaunchKernelEx_v11060> launch{this, "cuLaunchKernelEx"};

 private:
  void* try_find(const char* symbol) const noexcept;
  void* find(const char* symbol) const;

  std::string path_;
  void* library_;
};

}  // namespace kjit::gpu
