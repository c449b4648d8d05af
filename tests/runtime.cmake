# The runtime's tests: real NVRTC, files and processes, and the stand-in driver. They need no GPU.

add_library(kjit_test_faults OBJECT support/faults.cpp)
target_link_libraries(kjit_test_faults PUBLIC kjit_core kjit_test_support)
target_link_options(kjit_test_faults INTERFACE LINKER:--wrap=write,--wrap=fsync,--wrap=rename,--wrap=fcntl,--wrap=geteuid
  LINKER:--wrap=open,--wrap=opendir,--wrap=pread,--wrap=posix_spawn)

add_executable(kjit_test_host support/host.cpp)
target_compile_options(kjit_test_host PRIVATE -O0)
target_link_libraries(kjit_test_host PRIVATE kjit_test_faults)
target_link_options(kjit_test_host PRIVATE LINKER:--build-id=0x6b6a697474657374) # "kjittest", for a test to read back.
set_target_properties(kjit_test_host PROPERTIES OUTPUT_NAME kjit-test-host)

file(GLOB runtime_tests CONFIGURE_DEPENDS base/*.cpp spec/*.cpp cache/*.cpp compile/*.cpp driver/*.cpp engine/*.cpp ops/*.cpp
  plan/*.cpp)
add_executable(kjit_runtime_tests ${runtime_tests})
target_link_libraries(kjit_runtime_tests PRIVATE kjit_test_faults kjit_front kjit_fake_cuda kjit_test_main)
target_link_options(kjit_runtime_tests PRIVATE LINKER:--wrap=pthread_mutex_lock,--wrap=getenv) # See engine/test_hit.cpp.
add_dependencies(kjit_runtime_tests kjit_test_host kjit_worker)
configure_file(plan/format-1.manifest . COPYONLY)
if(KJIT_BUILD_CLI)
  set_source_files_properties(plan/test_record.cpp PROPERTIES COMPILE_DEFINITIONS KJIT_HAS_CLI)
  add_dependencies(kjit_runtime_tests kjit_cli)
endif()

function(kjit_runtime_test name filter)
  add_test(NAME ${name} COMMAND kjit_runtime_tests --filenames-as-tags "${filter}")
  set_tests_properties(${name} PROPERTIES TIMEOUT 900 FAIL_REGULAR_EXPRESSION "No tests ran")
endfunction()

# The slowest go first, an arch at a time. Then one for each file: cache/test_sharing.cpp is cache.sharing.
foreach(arch IN ITEMS sm_80 sm_90 sm_100 sm_120)
  kjit_runtime_test(ops.${arch} "[${arch}]")
endforeach()
foreach(file IN LISTS runtime_tests)
  string(REGEX REPLACE ".*/([a-z]+)/test_([a-z_]+)\\.cpp$" "\\1.\\2" name ${file})
  cmake_path(GET file STEM stem)
  kjit_runtime_test(${name} "[#${stem}]~[arch]")
endforeach()

# A program of their own, which is quick to build with ThreadSanitizer.
file(GLOB concurrency_tests CONFIGURE_DEPENDS concurrency/*.cpp)
add_executable(kjit_concurrency_tests ${concurrency_tests})
target_link_libraries(kjit_concurrency_tests PRIVATE kjit_test_faults kjit_fake_cuda kjit_test_main)
add_dependencies(kjit_concurrency_tests kjit_worker)
foreach(file IN LISTS concurrency_tests)
  cmake_path(GET file STEM stem)
  string(REPLACE test_ concurrency. name ${stem})
  add_test(NAME ${name} COMMAND kjit_concurrency_tests --filenames-as-tags "[#${stem}]")
  set_tests_properties(${name} PROPERTIES TIMEOUT 900 FAIL_REGULAR_EXPRESSION "No tests ran")
endforeach()

file(COPY cache/format1 DESTINATION ${PROJECT_BINARY_DIR}/tests NO_SOURCE_PERMISSIONS)

if(KJIT_BUILD_CLI)
  add_executable(kjit_measure_cache cache/measure/main.cpp)
  target_link_libraries(kjit_measure_cache PRIVATE kjit_front kjit_test_support)
  set_target_properties(kjit_measure_cache PROPERTIES OUTPUT_NAME kjit-measure-cache)
  add_dependencies(kjit_measure_cache kjit_cli)
endif()
