// NVRTC has its own assert, but looks for NDEBUG only among the options.

#include <kjit/std/base.h>

#ifdef NDEBUG
#undef assert
#define assert(...) ((void)0)
#endif
