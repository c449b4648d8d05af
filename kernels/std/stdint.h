#pragma once

#include <kjit/std/limits.h>

// Under NVRTC, libcu++ and other toolkit headers declare these names too, so the types must be theirs. That makes the
// 64-bit ones `long long`, where the host's are `long`.
#define KJIT_INTEGERS(bits, type)                                                  \
  typedef signed type int##bits##_t, int_least##bits##_t, int_fast##bits##_t;      \
  typedef unsigned type uint##bits##_t, uint_least##bits##_t, uint_fast##bits##_t; \
  namespace std {                                                                  \
  using ::int##bits##_t, ::int_least##bits##_t, ::int_fast##bits##_t;              \
  using ::uint##bits##_t, ::uint_least##bits##_t, ::uint_fast##bits##_t;           \
  }
KJIT_INTEGERS(8, char)
KJIT_INTEGERS(16, short)
KJIT_INTEGERS(32, int)
KJIT_INTEGERS(64, long long)
#undef KJIT_INTEGERS

typedef int64_t intptr_t, intmax_t;
typedef uint64_t uintptr_t, uintmax_t;

namespace std {
using ::intmax_t, ::intptr_t, ::uintmax_t, ::uintptr_t;
}

// So size_t and uint64_t differ here, and CUDA's min and max would find such a pair ambiguous.
#define KJIT_MIN_MAX(Narrow, Wide)                                         \
  inline Wide(min)(Narrow __a, Wide __b) { return (min)(Wide{__a}, __b); } \
  inline Wide(min)(Wide __a, Narrow __b) { return (min)(__a, Wide{__b}); } \
  inline Wide(max)(Narrow __a, Wide __b) { return (max)(Wide{__a}, __b); } \
  inline Wide(max)(Wide __a, Narrow __b) { return (max)(__a, Wide{__b}); }
KJIT_MIN_MAX(long, int64_t)
KJIT_MIN_MAX(size_t, uint64_t)
#undef KJIT_MIN_MAX

#define INT8_MIN SCHAR_MIN
#define INT8_MAX SCHAR_MAX
#define UINT8_MAX UCHAR_MAX
#define INT16_MIN SHRT_MIN
#define INT16_MAX SHRT_MAX
#define UINT16_MAX USHRT_MAX
#define INT32_MIN INT_MIN
#define INT32_MAX INT_MAX
#define UINT32_MAX UINT_MAX
#define INT64_MIN LLONG_MIN
#define INT64_MAX LLONG_MAX
#define UINT64_MAX ULLONG_MAX
#define INTPTR_MIN LLONG_MIN
#define INTPTR_MAX LLONG_MAX
#define UINTPTR_MAX ULLONG_MAX
#define INTMAX_MIN LLONG_MIN
#define INTMAX_MAX LLONG_MAX
#define UINTMAX_MAX ULLONG_MAX
#define PTRDIFF_MIN LONG_MIN
#define PTRDIFF_MAX LONG_MAX
#define SIZE_MAX ULONG_MAX

#define INT8_C(n) n
#define INT16_C(n) n
#define INT32_C(n) n
#define INT64_C(n) n##LL
#define UINT8_C(n) n
#define UINT16_C(n) n
#define UINT32_C(n) n##U
#define UINT64_C(n) n##ULL
