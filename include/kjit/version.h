#pragma once

/* The release that these headers belong to. kjit_version() gives the library's, which may be a later one.
 * CMake and the Python package read their version from here. */
#define KJIT_VERSION_MAJOR 0
#define KJIT_VERSION_MINOR 2
#define KJIT_VERSION_PATCH 0

/* True, also in an #if, when the headers are of that release or a later one. */
#define KJIT_VERSION_AT_LEAST(major, minor, patch)                                  \
  (KJIT_VERSION_MAJOR * 1000000 + KJIT_VERSION_MINOR * 1000 + KJIT_VERSION_PATCH >= \
   (major) * 1000000 + (minor) * 1000 + (patch))

#define KJIT_DETAIL_QUOTE(tokens) #tokens
#define KJIT_DETAIL_TEXT(macro) KJIT_DETAIL_QUOTE(macro)

/* A string literal, such as "0.2.0". */
#define KJIT_VERSION \
  KJIT_DETAIL_TEXT(KJIT_VERSION_MAJOR) "." KJIT_DETAIL_TEXT(KJIT_VERSION_MINOR) "." KJIT_DETAIL_TEXT(KJIT_VERSION_PATCH)
