# It links the shared library, so it also shows that every function is exported.
add_executable(kjit_capi_tests test_launch.cpp test_ops.cpp test_runtime.cpp)
target_link_libraries(kjit_capi_tests PRIVATE kjit kjit_test_main kjit_test_support kjit_fake_cuda)
target_include_directories(kjit_capi_tests PRIVATE ${PROJECT_SOURCE_DIR})
add_test(NAME "capi: the C ABI" COMMAND kjit_capi_tests)

add_executable(kjit_c_example ${PROJECT_SOURCE_DIR}/docs/examples/c/main.c)
target_link_libraries(kjit_c_example PRIVATE kjit kjit_options ${CMAKE_DL_LIBS})
set_target_properties(kjit_c_example PROPERTIES C_STANDARD 11 C_EXTENSIONS OFF)

set(asks "capi: the C11 example prewarms and asks")
set(dispatches "capi: the C11 example dispatches on a GPU")
add_test(NAME ${asks} COMMAND kjit_c_example)
add_test(NAME ${dispatches} COMMAND kjit_c_example)
set_tests_properties(${asks} PROPERTIES PASS_REGULAR_EXPRESSION "255 bytes: no, [^\n]*multiple of 4.*256 bytes: yes")
set_tests_properties(${dispatches} PROPERTIES SKIP_REGULAR_EXPRESSION "dispatch was skipped")
set_tests_properties("capi: the C ABI" ${asks} ${dispatches} PROPERTIES LABELS capi
  ENVIRONMENT KJIT_CACHE_DIR=${CMAKE_CURRENT_BINARY_DIR}/cache)
