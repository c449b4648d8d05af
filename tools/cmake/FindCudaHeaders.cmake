# cuda.h and nvrtc.h are all that the build needs of CUDA. FindCUDAToolkit would insist on nvcc, which NVIDIA's NVRTC and
# runtime wheels don't hold. Set CudaHeaders_ROOT to choose the folder that has include/.
set(kjit_cuda_hints ${CUDAToolkit_ROOT} ${kjit_cuda_wheels} $ENV{CUDA_HOME} $ENV{CUDA_PATH})
set(kjit_cuda_places /usr/local/cuda /opt/cuda)
find_path(CudaHeaders_DRIVER_DIR cudaTypedefs.h HINTS ${kjit_cuda_hints} PATHS ${kjit_cuda_places} PATH_SUFFIXES include)
find_path(CudaHeaders_NVRTC_DIR nvrtc.h HINTS ${kjit_cuda_hints} PATHS ${kjit_cuda_places} PATH_SUFFIXES include)

include(FindPackageHandleStandardArgs)
find_package_handle_standard_args(CudaHeaders REQUIRED_VARS CudaHeaders_DRIVER_DIR CudaHeaders_NVRTC_DIR
  REASON_FAILURE_MESSAGE "Set CUDA_HOME to a CUDA toolkit of version 12 or later, or run tools/quickstart, which fetches the headers.")

if(CudaHeaders_FOUND AND NOT TARGET CudaHeaders::headers)
  add_library(CudaHeaders::headers INTERFACE IMPORTED)
  target_include_directories(CudaHeaders::headers INTERFACE ${CudaHeaders_DRIVER_DIR} ${CudaHeaders_NVRTC_DIR})
endif()
