# It shares the runtime's loader of libcuda, whose messages need base/format.cpp, and links no form of the library.
add_library(kjit_gpu STATIC gpu.cpp ${PROJECT_SOURCE_DIR}/runtime/base/format.cpp)
target_include_directories(kjit_gpu PUBLIC ${PROJECT_SOURCE_DIR}/tools ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/runtime)
target_link_libraries(kjit_gpu PUBLIC kjit_options kjit_fmt CudaHeaders::headers ${CMAKE_DL_LIBS})
