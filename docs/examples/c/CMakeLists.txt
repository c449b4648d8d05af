cmake_minimum_required(VERSION 3.25)
project(store_from_c LANGUAGES C)

find_package(kjit 0.1 REQUIRED)

add_executable(store_from_c main.c)
target_compile_features(store_from_c PRIVATE c_std_11)
target_link_libraries(store_from_c PRIVATE kjit::kjit ${CMAKE_DL_LIBS})
