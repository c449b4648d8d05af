# A sanitized library can't be linked into an ordinary program.
if(KJIT_SANITIZE OR NOT KJIT_INSTALL)
  return()
endif()

function(add_package_test name case)
  add_test(NAME "package: ${name}"
    COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/check.sh ${case} ${PROJECT_SOURCE_DIR} ${PROJECT_BINARY_DIR} -G ${CMAKE_GENERATOR}
            -DCMAKE_CXX_COMPILER=${CMAKE_CXX_COMPILER} -DCMAKE_CXX_COMPILER_LAUNCHER=${CMAKE_CXX_COMPILER_LAUNCHER})
  set_tests_properties("package: ${name}" PROPERTIES SKIP_RETURN_CODE 77 LABELS package ${ARGN})
endfunction()

# An install writes its manifest into the build folder.
add_package_test("the examples build and run against a moved prefix" installed RESOURCE_LOCK install)
add_package_test("the examples dispatch on a GPU" dispatch RESOURCE_LOCK install)
add_package_test("add_subdirectory brings in the library alone" subdirectory PROCESSORS 2)
