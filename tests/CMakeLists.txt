find_package(Catch2 REQUIRED)
if(KJIT_BUILD_PYTHON)
  find_package(Python 3.10 REQUIRED COMPONENTS Interpreter)
endif()
include(pytest.cmake)

# Link this for Catch2, its main and support/. Tests aren't optimized, which halves their build time.
add_library(kjit_test_main STATIC support/main.cpp)
target_include_directories(kjit_test_main PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_compile_options(kjit_test_main PUBLIC -O0)
target_link_libraries(kjit_test_main PUBLIC kjit_options
  $<IF:$<VERSION_GREATER_EQUAL:${Catch2_VERSION},3>,Catch2::Catch2WithMain,Catch2::Catch2>)

# It saves two fifths of each test file's compile. But a compiler cache can't serve such files, and a warm one saves more.
option(KJIT_TEST_PRECOMPILE "Precompile the tests' common headers even with a compiler launcher" OFF)
if(KJIT_TEST_PRECOMPILE OR NOT CMAKE_CXX_COMPILER_LAUNCHER)
  target_link_libraries(kjit_test_main INTERFACE kjit_fmt)
  target_precompile_headers(kjit_test_main INTERFACE ${PROJECT_SOURCE_DIR}/tools/cmake/precompiled.hpp support/catch.hpp)
endif()

add_subdirectory(bench)
add_subdirectory(package)
add_subdirectory(support)
include(runtime.cmake)
add_subdirectory(kernels)
if(KJIT_BUILD_CLI)
  add_subdirectory(cli)
endif()
add_subdirectory(capi)
add_subdirectory(python)
add_subdirectory(release)
