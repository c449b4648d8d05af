find_package(nlohmann_json 3.11 REQUIRED)

add_library(kjit_idle_cuda MODULE idle_cuda.cpp)
target_include_directories(kjit_idle_cuda PRIVATE ${PROJECT_SOURCE_DIR})
target_link_options(kjit_idle_cuda PRIVATE LINKER:--no-as-needed)
target_link_libraries(kjit_idle_cuda PRIVATE kjit_options kjit_fake_cuda)

file(GLOB sources CONFIGURE_DEPENDS test_*.cpp)
add_executable(kjit_cli_tests ${sources} user.cpp)
target_link_libraries(kjit_cli_tests PRIVATE kjit_test_main kjit_test_support nlohmann_json::nlohmann_json)
set_target_properties(kjit_cli_tests PROPERTIES OUTPUT_NAME kjit-cli-tests)
add_dependencies(kjit_cli_tests kjit_cli kjit_idle_cuda)
add_test(NAME cli COMMAND kjit_cli_tests)

# selftest must also pass where kernels do run. The emulator needs ASan's runtime loaded first, which a compile worker
# would inherit, so another process compiles beforehand. That also shows that the common set is all it needs.
if(TARGET kjit_emulator AND CMAKE_CXX_COMPILER_ID STREQUAL GNU)
  execute_process(COMMAND ${CMAKE_CXX_COMPILER} -print-file-name=libasan.so
    OUTPUT_VARIABLE asan OUTPUT_STRIP_TRAILING_WHITESPACE)
  set(cache KJIT_CACHE_DIR=${PROJECT_BINARY_DIR}/tests/kernels/cache) # Shared, to compile each kernel once.
  add_test(NAME cli.selftest.prewarm COMMAND kjit_cli prewarm --arch 90)
  add_test(NAME cli.selftest.emulated COMMAND kjit_cli selftest)
  set_tests_properties(cli.selftest.prewarm PROPERTIES FIXTURES_SETUP cli_selftest ENVIRONMENT ${cache})
  set_tests_properties(cli PROPERTIES FIXTURES_REQUIRED cli_selftest)
  set_tests_properties(cli.selftest.emulated PROPERTIES FIXTURES_REQUIRED cli_selftest ENVIRONMENT
    "${cache};KJIT_NO_COMPILE=1;LD_PRELOAD=${asan};KJIT_DRIVER_LIBRARY=$<TARGET_FILE:kjit_emulator>;KJIT_EMULATED_ARCH=90")
endif()
