#pragma once

// A recording stand-in for libcuda. It runs no kernel, but it reads real cubins and refuses what the driver refuses: a
// call before cuInit or after a fork, a cubin for another chip, a launch in the wrong context or past a limit.
//
// The machine that it pretends to be comes from the environment, so a worker or any other child sees the same one:
//
//   KJIT_FAKE_CUDA_GPUS      "90" (the default), "90,86", "none"; "90:49152" also sets the shared memory for a block
//   KJIT_FAKE_CUDA_VERSION   as cuDriverGetVersion gives it; by default 99000, which loads any compiler's cubins

#include <stdint.h>  // NOLINT(modernize-deprecated-headers): a C header.

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

struct CUctx_st;
struct CUstream_st;

/// A launch that succeeded. Its pointers hold until the next reset.
struct FakeCudaLaunch {
  const char* symbol;
  const void* function;
  const void* context;
  const void* stream;
  const void* arguments;  ///< Laid out as the cubin says, which is as in a C struct of the parameters.
  uint32_t argument_bytes;
  int32_t device;
  uint32_t grid[3];
  uint32_t block[3];
  uint32_t cluster[3];  ///< Zeros without the attribute.
  uint32_t shared_bytes;
  int32_t pdl;
  int32_t cooperative;
  int32_t captured;  ///< Into a graph, rather than run.
};

/// Stands for a kernel: it may write to the tensors, which are then host memory, and gives the microseconds that the
/// launch takes. It must not call the stand-in.
typedef double (*FakeCudaHook)(const struct FakeCudaLaunch* launch);  // NOLINT(modernize-use-using)

/// Reads the environment again and forgets all else, cuInit included. Runtimes made earlier must not be used after it.
void fake_cuda_reset(void);

/// On by default. While it is off, calls are checked as ever but nothing is counted, kept or allocated.
void fake_cuda_record(int on);
/// How often an exported symbol, such as "cuInit", was called.
int fake_cuda_calls(const char* symbol);
int fake_cuda_launch_count(void);
/// Null if there is no such launch. A negative index counts from the end.
const struct FakeCudaLaunch* fake_cuda_launch(int index);

/// Called for each launch that succeeds. Null for none.
void fake_cuda_on_launch(FakeCudaHook hook);
/// Makes the memory that starts at this address pinned (1) or a device's (2). Any other is pageable.
void fake_cuda_set_memory_type(const void* address, int type);

/// The next `times` calls of the symbol return this CUresult.
void fake_cuda_fail(const char* symbol, int result, int times);

/// Initializes CUDA and makes the device's primary context the thread's only one, as cudaSetDevice would.
struct CUctx_st* fake_cuda_set_device(int device);
/// The same with a new context.
struct CUctx_st* fake_cuda_new_context(int device);
/// A stream of a new green context that has this many multiprocessors. Any other stream is the current context's.
struct CUstream_st* fake_cuda_green_stream(int device, int multiprocessors);
/// Destroys the device's primary context, as cudaDeviceReset would. Retaining it again gives the same handle a new id.
void fake_cuda_reset_device(int device);
/// Of this thread. Null if it has none.
struct CUctx_st* fake_cuda_current_context(void);
/// This thread's CUstreamCaptureMode.
int fake_cuda_capture_mode(void);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif
