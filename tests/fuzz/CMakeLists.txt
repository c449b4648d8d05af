# libFuzzer targets, built as bin/kjit-fuzz-<name> under KJIT_BUILD_FUZZERS. See docs/testing.md.

if(NOT CMAKE_CXX_COMPILER_ID STREQUAL Clang)
  message(FATAL_ERROR "KJIT_BUILD_FUZZERS needs clang: use the fuzz preset")
endif()

add_custom_target(kjit_fuzzers)

# <name>.cpp defines LLVMFuzzerTestOneInput. The other arguments are the files, or patterns, of runtime/ that it needs:
# instrumenting only those keeps the build short and the coverage map on the reader.
function(kjit_add_fuzzer name)
  list(TRANSFORM ARGN PREPEND ${PROJECT_SOURCE_DIR}/runtime/)
  file(GLOB sources CONFIGURE_DEPENDS ${ARGN})
  set(target kjit_fuzz_${name})
  set(sanitize -fsanitize=fuzzer,address,undefined -fno-sanitize-recover=all)
  add_executable(${target} ${name}.cpp ${sources})
  target_include_directories(${target} PRIVATE $<TARGET_PROPERTY:kjit_core,INCLUDE_DIRECTORIES> ${PROJECT_SOURCE_DIR}/tests)
  target_compile_options(${target} PRIVATE ${sanitize})
  target_link_options(${target} PRIVATE ${sanitize})
  target_link_libraries(${target} PRIVATE kjit_options fmt::fmt-header-only xxHash::headers ${CMAKE_DL_LIBS})
  set_target_properties(${target} PROPERTIES OUTPUT_NAME kjit-fuzz-${name})
  add_dependencies(kjit_fuzzers ${target})
endfunction()

kjit_add_fuzzer(entry cache/entry.cpp base/digest.cpp base/files.cpp base/format.cpp)

# Both readers need the built-ins, whose host code brings in the whole runtime. That part comes uninstrumented.
kjit_add_fuzzer(config plan/*.cpp base/strings.cpp)
kjit_add_fuzzer(manifest plan/manifest.cpp plan/plan.cpp spec/manifest.cpp spec/param.cpp spec/template.cpp
  spec/placeholders.cpp spec/target.cpp base/strings.cpp)
target_link_libraries(kjit_fuzz_config PRIVATE kjit_front nlohmann_json::nlohmann_json)
target_link_libraries(kjit_fuzz_manifest PRIVATE kjit_front)
kjit_add_fuzzer(bundle cache/bundle_list.cpp cache/record.cpp cache/entry.cpp base/digest.cpp base/files.cpp base/format.cpp base/strings.cpp)
