cmake_minimum_required(VERSION 3.25)
project(embed LANGUAGES CXX)

find_package(kjit 0.1 REQUIRED)

add_executable(embed main.cpp)
target_link_libraries(embed PRIVATE kjit::kjit ${CMAKE_DL_LIBS})
