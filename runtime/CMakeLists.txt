file(GLOB_RECURSE kernel_files CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/kernels/*.cuh ${PROJECT_SOURCE_DIR}/kernels/*.h)
add_custom_command(
  OUTPUT embedded_kernels.cpp
  COMMAND ${CMAKE_COMMAND} -DROOT=${PROJECT_SOURCE_DIR}/kernels -DOUTPUT=embedded_kernels.cpp
          -P ${PROJECT_SOURCE_DIR}/tools/cmake/embed_kernels.cmake
  DEPENDS ${kernel_files} ${PROJECT_SOURCE_DIR}/tools/cmake/embed_kernels.cmake
  COMMENT "Embedding the kernel templates")

file(GLOB core_sources CONFIGURE_DEPENDS base/*.cpp spec/*.cpp cache/*.cpp remote/*.cpp compile/*.cpp driver/*.cpp
  engine/*.cpp tune/*.cpp)
file(GLOB front_sources CONFIGURE_DEPENDS ops/*.cpp plan/*.cpp typed/*.cpp capi/*.cpp)
file(GLOB op_sources ops/*.cpp)

# The runtime with its internals visible, for the shared library, the worker and the tests. The core builds and launches
# any template. The front is what stands on that: ops, plans and the C API.
add_library(kjit_core STATIC ${core_sources} embedded_kernels.cpp)
add_library(kjit_front STATIC ${front_sources})
target_link_libraries(kjit_front PUBLIC kjit_core PRIVATE nlohmann_json::nlohmann_json)
target_include_directories(kjit_core PUBLIC ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/runtime ${PROJECT_SOURCE_DIR})
# Lets calls between exported functions be inlined, and bound without the PLT.
target_compile_options(kjit_core PRIVATE -fno-semantic-interposition)
target_compile_options(kjit_front PRIVATE -fno-semantic-interposition)
# Tuned for no chip, GCC clears a launch's small structs with `rep stos`, which is slow to start. Any x86-64 runs the result.
if(CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
  set_source_files_properties(spec/template.cpp ${op_sources} PROPERTIES COMPILE_OPTIONS -mtune=skylake)
endif()
# GCC 13 sees an overrun that isn't one in the part of spdlog that we never call.
set_source_files_properties(base/log.cpp PROPERTIES COMPILE_OPTIONS "-Wno-array-bounds;$<$<CXX_COMPILER_ID:GNU>:-Wno-stringop-overflow>")
target_link_libraries(kjit_core
  PUBLIC kjit_options kjit_fmt CudaHeaders::headers Threads::Threads ${CMAKE_DL_LIBS}
  PRIVATE kjit_spdlog xxHash::headers)
# Not in a release build, which thus shows that each file includes what it needs, and which a compiler cache can serve.
if(KJIT_SANITIZE)
  target_precompile_headers(kjit_core PRIVATE ${PROJECT_SOURCE_DIR}/tools/cmake/precompiled.hpp)
  set_source_files_properties(spec/template.cpp base/log.cpp PROPERTIES SKIP_PRECOMPILE_HEADERS ON)
endif()

add_executable(kjit_worker worker/main.cpp worker/keeper.cpp)
target_link_libraries(kjit_worker PRIVATE kjit_core)
# It defines these in place of the C library's, for NVRTC.
foreach(symbol IN ITEMS fopen mkstemp remove __xstat)
  target_link_options(kjit_worker PRIVATE LINKER:--export-dynamic-symbol=${symbol})
endforeach()
set_target_properties(kjit_worker PROPERTIES OUTPUT_NAME kjit-worker RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/kjit)

add_library(kjit SHARED $<TARGET_OBJECTS:kjit_core> $<TARGET_OBJECTS:kjit_front>)
add_library(kjit::kjit ALIAS kjit)
add_dependencies(kjit kjit_worker)
target_compile_features(kjit PUBLIC cxx_std_20)
target_include_directories(kjit PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:include>)
target_link_libraries(kjit PRIVATE $<BUILD_INTERFACE:kjit_options> Threads::Threads ${CMAKE_DL_LIBS})
target_link_options(kjit PRIVATE LINKER:--build-id LINKER:-Bsymbolic-functions LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
set_target_properties(kjit PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR} LINKER_LANGUAGE CXX
  LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)

include(remote/redis/module.cmake)
