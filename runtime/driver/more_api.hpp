#pragma once

#include <atomic>
#include <type_traits>

#include "driver/api.hpp"

namespace kjit {

/// The entry points of libcuda that a plain load and launch don't need. Each is looked up at its first call, so a
/// process pays only for those that it uses.
class MoreApi {
 public:
  template <class Pointer>
  class Function {
   public:
    Function(const MoreApi* owner, const char* symbol) : api_(owner->api_), symbol_(symbol) {}

    /// Throws if the library lacks it.
    Pointer get() const {
      if (address_ == nullptr) address_ = api_->library.find<std::remove_pointer_t<Pointer>>(symbol_);
      return address_;
    }

    /// Throws for any result but success.
    template <class... Args>
    void operator()(Args... args) const {
      const CUresult result = get()(args...);
      if (result != CUDA_SUCCESS) api_->check(result, text("call {}", symbol_));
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
    const DriverApi* api_;
    const char* symbol_;
    mutable std::atomic<Pointer> address_ = nullptr;
  };

 private:
  const DriverApi* api_;  // First, since the functions below read it.

 public:
  explicit MoreApi(const DriverApi& api) : api_(&api) {}

  Function<PFN_cuOccupancyMaxActiveBlocksPerMultiprocessor_v6050> max_active_blocks{
      this, "cuOccupancyMaxActiveBlocksPerMultiprocessor"};
#if CUDA_VERSION >= 12040
  Function<PFN_cuCtxGetDevResource_v12040> context_resource{this, "cuCtxGetDevResource"};
#endif
  Function<PFN_cuModuleGetGlobal_v3020> module_variable{this, "cuModuleGetGlobal_v2"};
  Function<PFN_cuPointerGetAttribute_v4000> pointer_attribute{this, "cuPointerGetAttribute"};
  Function<PFN_cuTensorMapEncodeTiled_v12000> encode_tensor_map{this, "cuTensorMapEncodeTiled"};

  /// Between any two kinds of memory.
  Function<PFN_cuMemcpyAsync_v4000> transfer{this, "cuMemcpyAsync"};

  Function<PFN_cuStreamCreate_v2000> create_stream{this, "cuStreamCreate"};
  Function<PFN_cuStreamDestroy_v4000> destroy_stream{this, "cuStreamDestroy_v2"};
  Function<PFN_cuStreamSynchronize_v2000> synchronize_stream{this, "cuStreamSynchronize"};

  Function<PFN_cuEventCreate_v2000> create_event{this, "cuEventCreate"};
  Function<PFN_cuEventDestroy_v4000> destroy_event{this, "cuEventDestroy_v2"};
  Function<PFN_cuEventRecord_v2000> record_event{this, "cuEventRecord"};
  Function<PFN_cuEventSynchronize_v2000> synchronize_event{this, "cuEventSynchronize"};
  Function<PFN_cuEventElapsedTime_v2000> elapsed_time{this, "cuEventElapsedTime"};

  Function<PFN_cuStreamIsCapturing_v10000> capture_status{this, "cuStreamIsCapturing"};
  Function<PFN_cuStreamBeginCapture_v10010> begin_capture{this, "cuStreamBeginCapture_v2"};
  Function<PFN_cuStreamEndCapture_v10000> end_capture{this, "cuStreamEndCapture"};
  Function<PFN_cuGraphInstantiateWithFlags_v11040> instantiate_graph{this, "cuGraphInstantiateWithFlags"};
  Function<PFN_cuGraphLaunch_v10000> launch_graph{this, "cuGraphLaunch"};
  Function<PFN_cuGraphDestroy_v10000> destroy_graph{this, "cuGraphDestroy"};
  Function<PFN_cuGraphExecDestroy_v10000> destroy_executable{this, "cuGraphExecDestroy"};

  bool is_capturing(CUstream stream) const {
    CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
    capture_status(stream, &status);
    return status != CU_STREAM_CAPTURE_STATUS_NONE;
  }
};

}  // namespace kjit
