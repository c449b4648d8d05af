# A sanitized library can't be linked into an ordinary program.
if(KJIT_SANITIZE OR NOT KJIT_INSTALL)
  return()
endif()

# With this build's own flags, a compiler cache serves the cases that build the library again.
string(TOUPPER "${CMAKE_BUILD_TYPE}" build_type)
set(environment CXX=${CMAKE_CXX_COMPILER} CMAKE_CXX_COMPILER_LAUNCHER=${CMAKE_CXX_COMPILER_LAUNCHER}
  CMAKE_GENERATOR=${CMAKE_GENERATOR} "OPTIMIZATION=${CMAKE_CXX_FLAGS_${build_type}}" WERROR=${KJIT_WERROR})

function(add_package_test name case)
  add_test(NAME "package: ${name}"
    COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/check.sh ${case} ${PROJECT_SOURCE_DIR} ${PROJECT_BINARY_DIR} ${Python_EXECUTABLE})
  set_tests_properties("package: ${name}" PROPERTIES SKIP_RETURN_CODE 77 LABELS package ENVIRONMENT "${environment}" ${ARGN})
endfunction()

# An install writes its manifest into the build folder.
add_package_test("the examples build and run against a moved prefix" installed RESOURCE_LOCK install)
add_package_test("the examples dispatch on a GPU" dispatch RESOURCE_LOCK install)
add_package_test("add_subdirectory brings in the library alone" subdirectory PROCESSORS 2)
if(KJIT_TEST_REQUIRE_TORCH AND KJIT_BUILD_PYTHON)
  add_package_test("pip installs a package that needs no libstdc++" pip PROCESSORS 2)
endif()
