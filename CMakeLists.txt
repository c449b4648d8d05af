cmake_minimum_required(VERSION 3.25)

file(STRINGS include/kjit/version.h kjit_version_lines REGEX "^#define KJIT_VERSION_[A-Z]+ [0-9]+$")
string(REGEX MATCHALL "[0-9]+" kjit_version_numbers "${kjit_version_lines}")
list(JOIN kjit_version_numbers . kjit_version)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS include/kjit/version.h)
project(kjit VERSION ${kjit_version} DESCRIPTION "A JIT runtime for CUDA kernel templates" LANGUAGES C CXX)

option(KJIT_BUILD_CLI "Build the kjit command" ${PROJECT_IS_TOP_LEVEL})
option(KJIT_BUILD_TESTS "Build the tests" ${PROJECT_IS_TOP_LEVEL})
option(KJIT_INSTALL "Give kjit install rules" ${PROJECT_IS_TOP_LEVEL})
option(KJIT_BUILD_PYTHON "Build the Python package, in python/ of the build tree" OFF)
option(KJIT_BUILD_FUZZERS "Build the libFuzzer targets, which needs clang" OFF)
option(KJIT_STATIC_LIBSTDCXX "Give each binary a private copy of libstdc++, as a wheel needs" OFF)
option(KJIT_WERROR "Treat warnings as errors" OFF)
set(KJIT_SANITIZE "" CACHE STRING "Sanitizers to build with, such as address,undefined or thread")

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()

# The build tree has the layout of an installed one, since the library finds its worker beside itself.
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
set(CMAKE_BUILD_RPATH_USE_ORIGIN ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)

include(tools/cmake/options.cmake)
include(tools/cmake/dependencies.cmake)

add_subdirectory(runtime)

if(KJIT_BUILD_PYTHON)
  add_subdirectory(runtime/python)
endif()

if(KJIT_BUILD_CLI OR KJIT_BUILD_TESTS)
  add_subdirectory(tools/gpu)
  add_subdirectory(tools/workloads)
endif()

if(KJIT_BUILD_CLI)
  add_subdirectory(tools/cli)
endif()

# A wheel has a layout of its own.
if(KJIT_INSTALL AND NOT SKBUILD)
  include(tools/cmake/install.cmake)
endif()

if(KJIT_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()

if(KJIT_BUILD_FUZZERS)
  add_subdirectory(tests/fuzz)
endif()
