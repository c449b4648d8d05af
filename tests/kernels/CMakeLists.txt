file(GLOB harness_sources CONFIGURE_DEPENDS harness/*.cpp)
file(GLOB op_sources CONFIGURE_DEPENDS ops/*.cpp)
file(GLOB gpu_sources CONFIGURE_DEPENDS gpu/*.cpp)

# Compiled once, for both programs.
add_library(kjit_op_tests OBJECT ${harness_sources} ${op_sources})
target_link_libraries(kjit_op_tests PUBLIC kjit kjit_gpu kjit_test_main Threads::Threads)
# It fills and compares gigabytes.
set_source_files_properties(harness/arena.cpp harness/rig.cpp PROPERTIES COMPILE_OPTIONS -O2)

set(cache_setting KJIT_CACHE_DIR=${CMAKE_CURRENT_BINARY_DIR}/cache)

add_executable(kjit_gpu_tests ${gpu_sources})
target_link_libraries(kjit_gpu_tests PRIVATE kjit_op_tests)
set_target_properties(kjit_gpu_tests PROPERTIES OUTPUT_NAME kjit-gpu-tests)
add_test(NAME kernels.gpu COMMAND kjit_gpu_tests ~[sm90])
add_test(NAME kernels.gpu.sm90 COMMAND kjit_gpu_tests [sm90])
# The driver maps memory where ASan would otherwise forbid it.
set_tests_properties(kernels.gpu kernels.gpu.sm90 PROPERTIES SKIP_RETURN_CODE 77 LABELS gpu RESOURCE_LOCK gpu
  ENVIRONMENT "${cache_setting};ASAN_OPTIONS=protect_shadow_gap=0")
