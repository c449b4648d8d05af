# Holds this build to what earlier releases promised. See docs/releases.md.
if(NOT KJIT_BUILD_PYTHON OR NOT KJIT_BUILD_CLI OR KJIT_SANITIZE)
  return()
endif()

kjit_add_pytests(release ${Python_EXECUTABLE} test_*.py
  KJIT_TEST_BUILD=${PROJECT_BINARY_DIR} CC=${CMAKE_C_COMPILER} CXX=${CMAKE_CXX_COMPILER})
