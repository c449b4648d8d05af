# kjit_options: how kjit's own targets are compiled. Nothing of it reaches a project that links kjit.
add_library(kjit_options INTERFACE)
target_compile_features(kjit_options INTERFACE cxx_std_20)
target_compile_options(kjit_options INTERFACE -Wall -Wextra -Wpedantic -Wshadow -Wconversion $<$<BOOL:${KJIT_WERROR}>:-Werror>)

# libgcc_s stays shared: an exception that leaves one binary for another needs a single unwinder.
if(KJIT_STATIC_LIBSTDCXX)
  target_link_options(kjit_options INTERFACE -static-libstdc++ LINKER:--exclude-libs,ALL,--gc-sections)
endif()

if(KJIT_SANITIZE)
  target_compile_definitions(kjit_options INTERFACE KJIT_SANITIZED)
  target_compile_options(kjit_options INTERFACE -fsanitize=${KJIT_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer)
  target_link_options(kjit_options INTERFACE -fsanitize=${KJIT_SANITIZE})
endif()
