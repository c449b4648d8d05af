# A project that has kjit's source in a subdirectory.
cmake_minimum_required(VERSION 3.25)
project(host LANGUAGES CXX)

add_subdirectory(${KJIT_SOURCE} kjit)

add_executable(embed ${KJIT_SOURCE}/docs/examples/embed/main.cpp)
target_link_libraries(embed PRIVATE kjit::kjit ${CMAKE_DL_LIBS})

get_directory_property(folders DIRECTORY ${KJIT_SOURCE} SUBDIRECTORIES)
if(NOT folders STREQUAL "${KJIT_SOURCE}/runtime")
  message(FATAL_ERROR "kjit brought in more than its library: ${folders}")
endif()
if(CMAKE_BUILD_TYPE)
  message(FATAL_ERROR "kjit chose its host's build type")
endif()
