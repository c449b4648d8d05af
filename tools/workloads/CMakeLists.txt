# Each op's inputs, host reference and bytes moved: for `kjit selftest`, `kjit bench`, the GPU tests and the emulator.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
file(GLOB includes CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR}/tools ops/*.hpp)
list(TRANSFORM includes REPLACE ".+" "#include \"\\0\"\n")
string(JOIN "" includes ${includes})
file(CONFIGURE OUTPUT every_workload.hpp CONTENT "${includes}")

add_library(kjit_workloads STATIC ${sources})
target_include_directories(kjit_workloads PUBLIC ${PROJECT_SOURCE_DIR} PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(kjit_workloads PUBLIC kjit kjit_gpu Threads::Threads)
