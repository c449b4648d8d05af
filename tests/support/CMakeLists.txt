# Temporary folders, variables, child processes and an isolated Config. It needs neither Catch2 nor the runtime.
add_library(kjit_test_support STATIC process.cpp sandbox.cpp scratch.cpp)
target_include_directories(kjit_test_support PUBLIC ${PROJECT_SOURCE_DIR}/tests ${PROJECT_SOURCE_DIR}/include)
target_compile_options(kjit_test_support PRIVATE -O0)
target_link_libraries(kjit_test_support PUBLIC kjit_options Threads::Threads)

# Link it to read its records; a runtime loads the same file through Config::driver_library.
add_library(kjit_fake_cuda SHARED fake_cuda/control.cpp fake_cuda/driver.cpp fake_cuda/memory.cpp)
target_compile_options(kjit_fake_cuda PRIVATE -O0)
target_link_libraries(kjit_fake_cuda PRIVATE kjit_options CudaHeaders::headers Threads::Threads)
add_dependencies(kjit_test_support kjit_fake_cuda)
