# Every dependency is compiled in from its headers, with hidden visibility. So the library needs only libc and libstdc++
# at run time, and can share a process with another copy of fmt, such as PyTorch's.

list(APPEND CMAKE_MODULE_PATH ${CMAKE_CURRENT_LIST_DIR})
find_package(Threads REQUIRED)
find_package(fmt 9 REQUIRED)
find_package(spdlog 1.10 REQUIRED)
find_package(xxHash REQUIRED)
find_package(nlohmann_json 3.11 REQUIRED)

# Where there is no toolkit, tools/setup.sh puts NVIDIA's wheels here. The library looks for NVRTC in lib/kjit/cuda.
set(kjit_cuda_wheels ${PROJECT_SOURCE_DIR}/.deps/cuda)
find_package(CudaHeaders REQUIRED)
cmake_path(IS_PREFIX kjit_cuda_wheels ${CudaHeaders_NVRTC_DIR} kjit_uses_cuda_wheels)
if(kjit_uses_cuda_wheels)
  file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/lib/kjit)
  file(CREATE_LINK ${kjit_cuda_wheels} ${PROJECT_BINARY_DIR}/lib/kjit/cuda SYMBOLIC)
endif()

# fmt's functions are compiled once, in runtime/base/format.cpp, and not in every file. That takes a list of its
# internal templates, which each major release changes.
add_library(kjit_fmt INTERFACE)
target_include_directories(kjit_fmt SYSTEM INTERFACE $<TARGET_PROPERTY:fmt::fmt-header-only,INTERFACE_INCLUDE_DIRECTORIES>)
if(fmt_VERSION VERSION_GREATER_EQUAL 10)
  target_link_libraries(kjit_fmt INTERFACE fmt::fmt-header-only)
endif()

# spdlog's own header-only target would link the shared fmt.
get_target_property(kjit_spdlog_includes spdlog::spdlog INTERFACE_INCLUDE_DIRECTORIES)
add_library(kjit_spdlog INTERFACE)
target_include_directories(kjit_spdlog SYSTEM INTERFACE ${kjit_spdlog_includes})
target_compile_definitions(kjit_spdlog INTERFACE SPDLOG_FMT_EXTERNAL)
target_link_libraries(kjit_spdlog INTERFACE kjit_fmt)
