option(KJIT_TEST_REQUIRE_TORCH "Fail the tests that lack PyTorch or SGLang, rather than skip them" OFF)
set(KJIT_TEST_OLDEST_PYTHON "" CACHE FILEPATH "A Python with the oldest supported PyTorch, which repeats PyTorch's tests")

# Adds each file of the current folder that matches PATTERN as the test "LABEL: FILE", so that one which can't run shows
# as skipped. The other arguments are its environment, as NAME=VALUE.
function(kjit_add_pytests label python pattern)
  file(GLOB files CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} ${pattern})
  foreach(file IN LISTS files)
    set(name "${label}: ${file}")
    set(environment PYTHONPATH=${PROJECT_BINARY_DIR}/python ${ARGN})
    if(NOT file MATCHES "^test_gpu")
      list(APPEND environment KJIT_TEST_FAKE_CUDA=$<TARGET_FILE:kjit_fake_cuda>)
    endif()
    add_test(NAME ${name} COMMAND ${python} -m pytest -q -rs --tb=short --show-capture=stderr -p no:cacheprovider ${file}
             WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
    set_tests_properties(${name} PROPERTIES LABELS ${label} ENVIRONMENT "${environment}")
    # pytest gives 5 for a file that skips itself.
    if(file MATCHES "^test_gpu" OR NOT KJIT_TEST_REQUIRE_TORCH)
      set_tests_properties(${name} PROPERTIES SKIP_RETURN_CODE 5)
    endif()
  endforeach()
endfunction()
