/* Stands in for the CUDA code that your program already has, so that the example builds with no CUDA toolkit. */

#ifndef EXAMPLE_GPU_H
#define EXAMPLE_GPU_H

#include <dlfcn.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>

static void* libcuda;

/* Calls a driver function whose parameters are as listed, and gives its CUresult. */
#define CUDA(name, parameters, ...) \
  ((union {                         \
     void* address;                 \
     int(*function) parameters;     \
   }){dlsym(libcuda, #name)}        \
       .function(__VA_ARGS__))

static void gpu_check(int result) {
  if (result == 0) return;
  fprintf(stderr, "CUDA error %d\n", result);
  exit(EXIT_FAILURE);
}

/* Makes the first GPU current, if there is one. */
static bool gpu_open(void) {
  void* context = NULL;
  libcuda = dlopen("libcuda.so.1", RTLD_NOW);
  return libcuda != NULL && CUDA(cuInit, (unsigned), 0) == 0 &&
         CUDA(cuDevicePrimaryCtxRetain, (void**, int), &context, 0) == 0 &&
         CUDA(cuCtxSetCurrent, (void*), context) == 0;
}

static void* gpu_upload(const void* host, size_t bytes) {
  void* device = NULL;
  gpu_check(CUDA(cuMemAlloc_v2, (void**, size_t), &device, bytes));
  gpu_check(CUDA(cuMemcpyHtoD_v2, (void*, const void*, size_t), device, host, bytes));
  return device;
}

/* Waits for the default stream. */
static void gpu_download(void* host, void* device, size_t bytes) {
  gpu_check(CUDA(cuMemcpyDtoH_v2, (void*, void*, size_t), host, device, bytes));
}

#endif
