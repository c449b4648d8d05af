# The remote cache's client. It is a module apart, so that a host which names no server needs neither of its libraries.
find_package(Hiredis)
find_package(OpenSSL 3)
if(NOT Hiredis_FOUND OR NOT OpenSSL_FOUND)
  message(NOTICE "kjit is built without its remote cache, which needs hiredis and OpenSSL 3 (libhiredis-dev, libssl-dev).")
  return()
endif()

add_library(kjit_redis MODULE ${CMAKE_CURRENT_LIST_DIR}/client.cpp)
target_include_directories(kjit_redis PRIVATE ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/runtime)
target_link_libraries(kjit_redis PRIVATE kjit_options Hiredis::library OpenSSL::SSL)
target_link_options(kjit_redis PRIVATE LINKER:--version-script=${CMAKE_CURRENT_LIST_DIR}/exports.map)
set_target_properties(kjit_redis PROPERTIES OUTPUT_NAME kjit-redis LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/kjit)
add_dependencies(kjit kjit_redis)
