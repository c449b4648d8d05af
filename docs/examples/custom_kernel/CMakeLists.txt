cmake_minimum_required(VERSION 3.25)
project(custom_kernel LANGUAGES CXX)

find_package(kjit 0.1 REQUIRED)

add_executable(custom_kernel main.cpp)
target_link_libraries(custom_kernel PRIVATE kjit::kjit ${CMAKE_DL_LIBS})
# The template is read at run time, so editing it needs no rebuild.
target_compile_definitions(custom_kernel PRIVATE SCALE_CUH="${CMAKE_CURRENT_SOURCE_DIR}/scale.cuh")
