#pragma once

#include <atomic>
#include <type_traits>

#include "driver/api.hpp"

namespace kjit::gpu {

/// The runtime's view of libcuda, and the further functions that a host needs. Those are looked up at their first call,
/// so a stand-in library needs to export only what a program really uses.
class Driver {
 public:
  template <class Pointer>
  class Function {
   public:
    Function(const Driver* driver, const char* symbol) : driver_(driver), symbol_(symbol) {}

    /// Throws if the library lacks it.
    Pointer get() const {
      if (address_ == nullptr) address_ = driver_->api.library.find<std::remove_pointer_t<Pointer>>(symbol_);
      return address_;
    }

    /// Throws for any result but success.
    template <class... Args>
    void operator()(Args... args) const {
      const CUresult result = get()(args...);
      if (result != CUDA_SUCCESS) driver_->api.check(result, text("call {}", symbol_));
    }

    /// For destructors, which can do nothing about a failure or a missing function.
    template <class... Args>
    void quietly(Args... args) const noexcept {
      try {
        get()(args...);
      } catch (...) {  // NOLINT(bugprone-empty-catch)
      }
    }

   private:
    const Driver* driver_;
    const char* symbol_;
    mutable std::atomic<Pointer> address_ = nullptr;
  };

  /// An empty path means the system's.
  explicit Driver(const Path& library) : api(library) {}
  Driver(const Driver&) = delete;
  Driver& operator=(const Driver&) = delete;
  ~Driver() = default;

  void start() const { api.check(api.init(0), "initialize CUDA"); }

  DriverApi api;
  Function<PFN_cuCtxSynchronize_v2000> synchronize{this, "cuCtxSynchronize"};

  Function<PFN_cuMemAlloc_v3020> allocate{this, "cuMemAlloc_v2"};
  Function<PFN_cuMemFree_v3020> release{this, "cuMemFree_v2"};
  Function<PFN_cuMemAllocHost_v3020> allocate_pinned{this, "cuMemAllocHost_v2"};
  Function<PFN_cuMemFreeHost_v2000> release_pinned{this, "cuMemFreeHost"};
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
};

}  // namespace kjit::gpu
