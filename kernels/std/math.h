#pragma once

// NVRTC has the functions of <math.h> for float and for double. This puts them in std, and adds the standard's rule
// that an integer, or a mix of types, is computed as double.

// The additions stand in a namespace of their own. libcu++ takes the global functions with `using ::sqrt`, and has
// additions of its own, which these would make ambiguous.
namespace __kjit_math {

/// 1 for an integer, 2 for float, 3 for double, and 0 for anything else.
template <class, class = int>
constexpr int __rank = 0;
template <class _Tp>
constexpr int __rank<_Tp, decltype(int(_Tp() % 1))> = !__is_class(_Tp);
template <>
constexpr int __rank<float> = 2;
template <>
constexpr int __rank<double> = 3;

template <bool>
struct __only_if {};
template <>
struct __only_if<true> {
  using __type = int;
};

/// Exists for numbers that are not all float or all double.
template <class... _Ts>
using __promoted = typename __only_if<((__rank<_Ts> != 0) && ...) && ((__rank<_Ts> != 2) || ...) &&
                                      ((__rank<_Ts> != 3) || ...)>::__type;

}  // namespace __kjit_math

using namespace __kjit_math;

namespace std {
using ::abs, ::labs, ::llabs, ::nan, ::nanf;
using ::frexp, ::frexpf, ::ldexp, ::ldexpf, ::modf, ::modff, ::remquo, ::remquof, ::scalbn, ::scalbnf;
}  // namespace std

#define KJIT_PROMOTING(name)                                               \
  namespace __kjit_math {                                                  \
  template <class... _Ts, __promoted<_Ts...> = 0>                          \
  auto name(_Ts... __x) -> decltype(::name(static_cast<double>(__x)...)) { \
    return ::name(static_cast<double>(__x)...);                            \
  }                                                                        \
  }                                                                        \
  namespace std {                                                          \
  using ::name, __kjit_math::name;                                         \
  }
#define KJIT_WITH_F(name) \
  KJIT_PROMOTING(name)    \
  namespace std {         \
  using ::name##f;        \
  }

// clang-format off
KJIT_WITH_F(acos)   KJIT_WITH_F(acosh)     KJIT_WITH_F(asin)      KJIT_WITH_F(asinh)  KJIT_WITH_F(atan)
KJIT_WITH_F(atan2)  KJIT_WITH_F(atanh)     KJIT_WITH_F(cbrt)      KJIT_WITH_F(ceil)   KJIT_WITH_F(copysign)
KJIT_WITH_F(cos)    KJIT_WITH_F(cosh)      KJIT_WITH_F(erf)       KJIT_WITH_F(erfc)   KJIT_WITH_F(exp)
KJIT_WITH_F(exp2)   KJIT_WITH_F(expm1)     KJIT_WITH_F(fabs)      KJIT_WITH_F(fdim)   KJIT_WITH_F(floor)
KJIT_WITH_F(fma)    KJIT_WITH_F(fmax)      KJIT_WITH_F(fmin)      KJIT_WITH_F(fmod)   KJIT_WITH_F(hypot)
KJIT_WITH_F(ilogb)  KJIT_WITH_F(lgamma)    KJIT_WITH_F(llrint)    KJIT_WITH_F(log)    KJIT_WITH_F(llround)
KJIT_WITH_F(log10)  KJIT_WITH_F(log1p)     KJIT_WITH_F(log2)      KJIT_WITH_F(logb)   KJIT_WITH_F(lrint)
KJIT_WITH_F(lround) KJIT_WITH_F(nearbyint) KJIT_WITH_F(nextafter) KJIT_WITH_F(pow)    KJIT_WITH_F(remainder)
KJIT_WITH_F(rint)   KJIT_WITH_F(round)     KJIT_WITH_F(sin)       KJIT_WITH_F(sinh)   KJIT_WITH_F(sqrt)
KJIT_WITH_F(tan)    KJIT_WITH_F(tanh)      KJIT_WITH_F(tgamma)    KJIT_WITH_F(trunc)
KJIT_PROMOTING(isfinite) KJIT_PROMOTING(isinf) KJIT_PROMOTING(isnan) KJIT_PROMOTING(signbit)
// clang-format on
#undef KJIT_WITH_F
#undef KJIT_PROMOTING
