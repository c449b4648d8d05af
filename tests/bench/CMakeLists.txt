find_package(Python COMPONENTS Interpreter)
if(NOT Python_Interpreter_FOUND OR KJIT_SANITIZE)
  return()
endif()

execute_process(COMMAND ${Python_EXECUTABLE} -c "import pytest" RESULT_VARIABLE lacks_pytest ERROR_QUIET)

# One test a file, so that those which need PyTorch or a GPU show as skipped. pytest gives 5 when it collects nothing.
file(GLOB files CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} test_*.py)
foreach(file IN LISTS files)
  add_test(NAME "bench: ${file}" COMMAND Python::Interpreter -m pytest -q -rs -p no:cacheprovider ${file}
           WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
  set_tests_properties("bench: ${file}" PROPERTIES SKIP_RETURN_CODE 5 LABELS bench DISABLED ${lacks_pytest})
endforeach()
