# It uses kjit's public headers but links neither form of the library, so it suits users of kjit and of kjit_core alike.
add_library(kjit_gpu STATIC driver.cpp gpu.cpp)
target_include_directories(kjit_gpu PUBLIC ${PROJECT_SOURCE_DIR}/tools ${PROJECT_SOURCE_DIR}/include)
target_link_libraries(kjit_gpu PUBLIC kjit_options CudaHeaders::headers ${CMAKE_DL_LIBS})
