cmake_minimum_required(VERSION 3.25)
project(serving LANGUAGES CXX)

find_package(kjit 0.1 REQUIRED)
find_package(Threads REQUIRED)

add_executable(serving main.cpp)
target_link_libraries(serving PRIVATE kjit::kjit Threads::Threads ${CMAKE_DL_LIBS})
