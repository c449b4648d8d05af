file(GLOB harness_sources CONFIGURE_DEPENDS harness/*.cpp)
file(GLOB op_sources CONFIGURE_DEPENDS ops/*.cpp)
file(GLOB gpu_sources CONFIGURE_DEPENDS gpu/*.cpp)

# Compiled once, for both programs.
add_library(kjit_op_tests OBJECT ${harness_sources} ${op_sources})
target_link_libraries(kjit_op_tests PUBLIC kjit_workloads kjit_test_main)

set(cache_setting KJIT_CACHE_DIR=${CMAKE_CURRENT_BINARY_DIR}/cache)

add_executable(kjit_gpu_tests ${gpu_sources})
target_link_libraries(kjit_gpu_tests PRIVATE kjit_op_tests)
set_target_properties(kjit_gpu_tests PROPERTIES OUTPUT_NAME kjit-gpu-tests)
add_test(NAME kernels.gpu COMMAND kjit_gpu_tests ~[sm90])
add_test(NAME kernels.gpu.sm90 COMMAND kjit_gpu_tests [sm90])
# The driver maps memory where ASan would otherwise forbid it.
set_tests_properties(kernels.gpu kernels.gpu.sm90 PROPERTIES SKIP_RETURN_CODE 77 LABELS gpu RESOURCE_LOCK gpu
  ENVIRONMENT "${cache_setting};ASAN_OPTIONS=protect_shadow_gap=0")

# ASan and TSan can't share a process.
if(KJIT_SANITIZE MATCHES thread)
  return()
endif()

# Kernels include <kjit/...>. The host's ptx*.cuh come first, and a link supplies the rest.
file(MAKE_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/include)
file(CREATE_LINK ${PROJECT_SOURCE_DIR}/kernels ${CMAKE_CURRENT_BINARY_DIR}/include/kjit SYMBOLIC)
set(sanitize -fsanitize=address,undefined)

file(GLOB emulator_sources CONFIGURE_DEPENDS emulator/*.cpp)
file(GLOB cpu_sources CONFIGURE_DEPENDS cpu/*.cpp)

add_executable(kjit_instantiate instantiate.cpp)
target_compile_options(kjit_instantiate PRIVATE -O0)
target_link_libraries(kjit_instantiate PRIVATE kjit_workloads kjit_front)
set(registry ${PROJECT_SOURCE_DIR}/runtime/ops/list.hpp)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${registry})
file(READ ${registry} instance_sources)
string(REGEX MATCHALL " EACH\\([a-z0-9_]+" instance_sources "${instance_sources}")
list(TRANSFORM instance_sources REPLACE ".*\\((.*)" "${CMAKE_CURRENT_BINARY_DIR}/instances/\\1.cpp")
file(MAKE_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/instances)
add_custom_command(OUTPUT ${instance_sources} COMMAND kjit_instantiate instances ${op_sources} ${cpu_sources}
  DEPENDS kjit_instantiate ${op_sources} ${cpu_sources} COMMENT "Listing the emulator's instances")

add_library(kjit_emulator SHARED ${emulator_sources} ${instance_sources})
target_include_directories(kjit_emulator PUBLIC emulator/include ${CMAKE_CURRENT_BINARY_DIR}/include ${PROJECT_SOURCE_DIR}/tests)
target_compile_options(kjit_emulator PUBLIC ${sanitize} -fno-sanitize-recover=all -fno-omit-frame-pointer -g1
  -fno-strict-aliasing -ffp-contract=off -Wno-unknown-pragmas PRIVATE -fno-semantic-interposition)
target_link_options(kjit_emulator PUBLIC ${sanitize})
target_link_libraries(kjit_emulator PRIVATE kjit_options CudaHeaders::headers ${CMAKE_DL_LIBS})
# The driver finds kernels by their exported names.
set_target_properties(kjit_emulator PROPERTIES CXX_VISIBILITY_PRESET default VISIBILITY_INLINES_HIDDEN OFF
  LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
# The kernels are under test, not the scheduler, where most of the time goes.
set_source_files_properties(${emulator_sources} PROPERTIES COMPILE_OPTIONS "-O2;-fno-sanitize=all")
# NVRTC's warnings are the ones that kernels answer to.
set_source_files_properties(${instance_sources} PROPERTIES COMPILE_OPTIONS "-O1;-Wno-conversion;-Wno-shadow")

add_executable(kjit_cpu_tests ${cpu_sources})
target_link_libraries(kjit_cpu_tests PRIVATE kjit_op_tests kjit_emulator)
set_target_properties(kjit_cpu_tests PROPERTIES OUTPUT_NAME kjit-cpu-tests)
add_test(NAME kernels.cpu.sm_90 COMMAND kjit_cpu_tests)
add_test(NAME kernels.cpu.sm_86 COMMAND kjit_cpu_tests ~[emulator]~[floats]~[sm90])
set_tests_properties(kernels.cpu.sm_90 PROPERTIES ENVIRONMENT "${cache_setting};KJIT_EMULATED_ARCH=90")
set_tests_properties(kernels.cpu.sm_86 PROPERTIES ENVIRONMENT "${cache_setting};KJIT_EMULATED_ARCH=86")
