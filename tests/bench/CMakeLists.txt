if(KJIT_BUILD_PYTHON AND NOT KJIT_SANITIZE)
  kjit_add_pytests(bench ${Python_EXECUTABLE} test_*.py)
endif()
