find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)

# The build tree gets an importable package in python/, which finds lib/ by a relative path.
set(package_dir ${PROJECT_BINARY_DIR}/python/kjit)

Python_add_library(kjit_python MODULE author.cpp interpreter.cpp launch.cpp module.cpp ops.cpp templates.cpp tensors.cpp
  tuning.cpp typed_op.cpp)
target_include_directories(kjit_python PRIVATE ${PROJECT_SOURCE_DIR}/runtime)
target_compile_definitions(kjit_python PRIVATE Py_LIMITED_API=0x030A0000 PY_SSIZE_T_CLEAN)
target_compile_options(kjit_python PRIVATE -fno-plt)
target_link_libraries(kjit_python PRIVATE kjit kjit_options kjit_fmt)
# A RUNPATH would hide the interpreter's own search path, by which a conda Python finds the libstdc++ and libgcc_s that
# its other packages need. An RPATH also comes before LD_LIBRARY_PATH, which may hold another release's libkjit.
target_link_options(kjit_python PRIVATE LINKER:--disable-new-dtags)
target_link_options(kjit_python PRIVATE LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
set_target_properties(kjit_python PROPERTIES OUTPUT_NAME _native SUFFIX .abi3.so
  LIBRARY_OUTPUT_DIRECTORY ${package_dir} INSTALL_RPATH $ORIGIN/lib)

file(GLOB_RECURSE package_files CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/kjit kjit/*.py kjit/*.pyi kjit/py.typed)
foreach(name IN LISTS package_files)
  add_custom_command(OUTPUT ${package_dir}/${name} DEPENDS kjit/${name} COMMENT "Copying kjit/${name}"
    COMMAND ${CMAKE_COMMAND} -E copy ${CMAKE_CURRENT_SOURCE_DIR}/kjit/${name} ${package_dir}/${name})
  target_sources(kjit_python PRIVATE ${package_dir}/${name})
endforeach()

# A wheel's kjit/ holds bin/ and lib/ as a prefix would, less the symbolic links that a wheel can't have.
if(SKBUILD)
  install(TARGETS kjit_python LIBRARY DESTINATION kjit COMPONENT wheel)
  install(PROGRAMS $<TARGET_FILE:kjit> DESTINATION kjit/lib RENAME $<TARGET_SONAME_FILE_NAME:kjit> COMPONENT wheel)
  install(PROGRAMS $<TARGET_FILE:kjit_worker> DESTINATION kjit/lib/kjit COMPONENT wheel)
  install(PROGRAMS ${PROJECT_BINARY_DIR}/bin/kjit DESTINATION kjit/bin COMPONENT wheel)
  if(TARGET kjit_redis)
    install(TARGETS kjit_redis LIBRARY DESTINATION kjit/lib/kjit COMPONENT wheel)
  endif()
  # tools/wheel collects these.
  if(KJIT_NOTICES)
    install(DIRECTORY ${KJIT_NOTICES}/ DESTINATION ${SKBUILD_METADATA_DIR}/licenses/third-party COMPONENT wheel)
  endif()
endif()
