# A sanitized extension can't be loaded by an ordinary interpreter.
if(NOT KJIT_BUILD_PYTHON OR KJIT_SANITIZE)
  return()
endif()
find_package(Python 3.10 REQUIRED COMPONENTS Interpreter)

# One test a file, so that those which need PyTorch or a GPU show as skipped. pytest gives 5 when it collects nothing.
file(GLOB files CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} test_*.py)
foreach(file IN LISTS files)
  set(environment PYTHONPATH=${PROJECT_BINARY_DIR}/python)
  if(NOT file MATCHES "^test_gpu")
    list(APPEND environment KJIT_TEST_FAKE_CUDA=$<TARGET_FILE:kjit_fake_cuda>)
  endif()
  add_test(NAME "python: ${file}" COMMAND Python::Interpreter -m pytest -q -rs -p no:cacheprovider ${file}
           WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
  set_tests_properties("python: ${file}" PROPERTIES SKIP_RETURN_CODE 5 LABELS python ENVIRONMENT "${environment}")
endforeach()
