# A prefix that can be moved: everything in it finds the rest by a relative path.
#
#   bin/kjit    include/kjit/    lib/libkjit.so    lib/kjit/{kjit-worker,libkjit-redis.so}    lib/cmake/kjit/
#
# The folder is lib/ on every system, since the library looks there for its worker and for NVRTC.
include(CMakePackageConfigHelpers)

install(TARGETS kjit EXPORT kjit LIBRARY DESTINATION lib COMPONENT runtime NAMELINK_COMPONENT development)
install(TARGETS kjit_worker RUNTIME DESTINATION lib/kjit COMPONENT runtime)
if(TARGET kjit_redis)
  install(TARGETS kjit_redis LIBRARY DESTINATION lib/kjit COMPONENT runtime)
endif()
if(TARGET kjit_cli)
  install(TARGETS kjit_cli RUNTIME DESTINATION bin COMPONENT runtime)
endif()
if(kjit_uses_cuda_wheels)
  install(DIRECTORY ${kjit_cuda_wheels}/ DESTINATION lib/kjit/cuda COMPONENT nvrtc)
endif()

install(DIRECTORY include/kjit DESTINATION include COMPONENT development)
# kjit's dependencies are all compiled in, so the exported target is the whole package file.
install(EXPORT kjit NAMESPACE kjit:: FILE kjitConfig.cmake DESTINATION lib/cmake/kjit COMPONENT development)
write_basic_package_version_file(kjitConfigVersion.cmake COMPATIBILITY SameMajorVersion)
install(FILES ${PROJECT_BINARY_DIR}/kjitConfigVersion.cmake DESTINATION lib/cmake/kjit COMPONENT development)
