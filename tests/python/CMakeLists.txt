# A sanitized extension can't be loaded by an ordinary interpreter.
if(NOT KJIT_BUILD_PYTHON OR KJIT_SANITIZE)
  return()
endif()

kjit_add_pytests(python ${Python_EXECUTABLE} test_*.py)
if(KJIT_TEST_OLDEST_PYTHON)
  kjit_add_pytests(oldest ${KJIT_TEST_OLDEST_PYTHON} test_torch*.py)
endif()
