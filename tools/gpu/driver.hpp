#pragma once

#include "driver/more_api.hpp"

namespace kjit::gpu {

/// A base of Driver, so that the library is open before the other base refers to it.
struct Library {
  DriverApi api;
};

/// The runtime's view of libcuda, and the further functions that a host needs. Those are looked up at their first call,
/// so a stand-in library needs to export only what a program really uses.
class Driver : public Library, public MoreApi {  // NOLINT(misc-multiple-inheritance): see Library.
 public:
  /// An empty path means the system's.
  explicit Driver(const Path& library) : Library{DriverApi(library)}, MoreApi(api) {}

  void start() const { api.check(api.init(0), "initialize CUDA"); }

  Function<PFN_cuCtxSynchronize_v2000> synchronize{this, "cuCtxSynchronize"};
  Function<PFN_cuMemAlloc_v3020> allocate{this, "cuMemAlloc_v2"};
  Function<PFN_cuMemFree_v3020> release{this, "cuMemFree_v2"};
  Function<PFN_cuMemAllocHost_v3020> allocate_pinned{this, "cuMemAllocHost_v2"};
  Function<PFN_cuMemFreeHost_v2000> release_pinned{this, "cuMemFreeHost"};
  Function<PFN_cuMemcpyHtoD_v3020> upload{this, "cuMemcpyHtoD_v2"};
  Function<PFN_cuMemcpyDtoH_v3020> download{this, "cuMemcpyDtoH_v2"};
  Function<PFN_cuMemcpyDtoDAsync_v3020> copy{this, "cuMemcpyDtoDAsync_v2"};
  Function<PFN_cuMemsetD8_v3020> fill{this, "cuMemsetD8_v2"};
};

}  // namespace kjit::gpu
