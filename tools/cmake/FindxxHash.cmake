# Debian and Ubuntu ship no CMake package for xxHash. Only its header is used.
find_path(xxHash_INCLUDE_DIR xxhash.h PATHS ENV CPATH ENV CPLUS_INCLUDE_PATH)

include(FindPackageHandleStandardArgs)
find_package_handle_standard_args(xxHash REQUIRED_VARS xxHash_INCLUDE_DIR REASON_FAILURE_MESSAGE "Install libxxhash-dev.")

if(xxHash_FOUND AND NOT TARGET xxHash::headers)
  add_library(xxHash::headers INTERFACE IMPORTED)
  target_include_directories(xxHash::headers INTERFACE ${xxHash_INCLUDE_DIR})
endif()
