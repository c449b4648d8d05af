#pragma once

// What nvcc declares before a source's first line, and so what every standard header starts with. It is the whole of
// <cstdint>, <cstddef>, <climits>, <cmath> and the like. NVRTC itself declares size_t, printf, malloc, memcpy, assert,
// std::move and std::initializer_list.
//
// These files come after a template's macros, so all their own names are reserved ones.

#include <kjit/std/constants.h>
#include <kjit/std/limits.h>
#include <kjit/std/math.h>
#include <kjit/std/stdint.h>
#include <kjit/std/types.h>

#ifndef offsetof
#define offsetof(type, member) __INTADDR__(&((type*)0)->member)
#endif

// Of the host compiler's builtins, those that device code is often written with.
#define __builtin_memcpy(...) memcpy(__VA_ARGS__)
#define __builtin_trap() __trap()

struct alignas(16) max_align_t {};

namespace std {

using ::clock, ::clock_t, ::max_align_t, ::ptrdiff_t, ::size_t;
using ::free, ::malloc, ::memcpy, ::memset, ::printf;
using nullptr_t = decltype(nullptr);

enum class byte : unsigned char {};

template <class _Integer>
constexpr _Integer to_integer(byte __b) noexcept {
  return _Integer(__b);
}

constexpr byte operator~(byte __b) noexcept { return byte(~unsigned(__b)); }

#define KJIT_BYTE_OPERATOR(op, Right)                                                                       \
  constexpr byte operator op(byte __l, Right __r) noexcept { return byte(unsigned(__l) op unsigned(__r)); } \
  constexpr byte& operator op##=(byte & __l, Right __r) noexcept { return __l = __l op __r; }
KJIT_BYTE_OPERATOR(|, byte)
KJIT_BYTE_OPERATOR(&, byte)
KJIT_BYTE_OPERATOR(^, byte)
KJIT_BYTE_OPERATOR(<<, int)
KJIT_BYTE_OPERATOR(>>, int)
#undef KJIT_BYTE_OPERATOR

}  // namespace std
