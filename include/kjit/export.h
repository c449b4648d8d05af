#pragma once

#include "kjit/version.h"

/* The library is built with hidden visibility; these mark what it exports. */

/* A C function, which keeps its symbol in every release. */
#define KJIT_C_API __attribute__((visibility("default")))

/* A C++ function or class. Structs may change layout in a minor release, so the release is part of each symbol's name,
 * and a binary built for another finds none of its symbols. A class's forward declaration needs the mark too. */
#define KJIT_API                        \
  __attribute__((visibility("default"), \
                 abi_tag("v" KJIT_DETAIL_TEXT(KJIT_VERSION_MAJOR) "_" KJIT_DETAIL_TEXT(KJIT_VERSION_MINOR))))
