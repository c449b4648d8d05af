find_package(CLI11 2.1 REQUIRED)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
add_executable(kjit_cli ${sources})
# The time goes in the library. Optimizing CLI11 and the JSON code harder would only slow the build.
target_compile_options(kjit_cli PRIVATE $<$<CONFIG:Release>:-O1>)
target_link_libraries(kjit_cli PRIVATE kjit_workloads CLI11::CLI11 nlohmann_json::nlohmann_json kjit_fmt)

# One search path serves the build tree and an installed one. Left to rewrite it at install time, CMake would pad the
# build tree's with an empty entry, which means the working directory.
set_target_properties(kjit_cli PROPERTIES OUTPUT_NAME kjit INSTALL_RPATH $ORIGIN/../lib BUILD_WITH_INSTALL_RPATH ON)
