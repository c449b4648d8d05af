#pragma once

// What CUDA C++ gives a kernel with no header. `__shared__` is left out: kernels use `dynamic_shared`.

#include <math.h>  // NOLINT(*-deprecated-headers): kernels call these unqualified.

#include <bit>
#include <cstdint>
#include <cstring>
#include <string_view>
#include <type_traits>
#include <utility>

#include "kernels/emulator/grid.hpp"

// NOLINTBEGIN(*-reserved-identifier, readability-identifier-naming)

#define __global__ inline
#define __device__
#define __host__
#define __grid_constant__
#define __forceinline__ inline
#define __noinline__
#define __launch_bounds__(...)

namespace kjit::emulator {

template <class T>
std::uint64_t to_word(T value) {
  static_assert(sizeof(T) <= sizeof(std::uint64_t));
  std::uint64_t word = 0;
  std::memcpy(&word, &value, sizeof(T));
  return word;
}

template <class T>
T from_word(std::uint64_t word) {
  T value;
  std::memcpy(&value, &word, sizeof(T));
  return value;
}

/// Takes `source`'s value if `valid`, and otherwise keeps its own.
template <class T>
T shuffle(unsigned mask, T value, unsigned source, bool valid, std::string_view operation, Where where) {
  const Lanes& lanes = meet_warp(mask, to_word(value), operation, where);
  return valid ? from_word<T>(lanes.values.at(source)) : value;
}

template <class T, class Combine>
T reduce(unsigned mask, T value, Combine combine, std::string_view operation, Where where) {
  const Lanes& lanes = meet_warp(mask, to_word(value), operation, where);
  for (std::uint32_t others = lanes.present & ~(1U << lane()); others != 0; others &= others - 1) {
    value = combine(value, static_cast<T>(lanes.values[static_cast<unsigned>(std::countr_zero(others))]));
  }
  return value;
}

inline unsigned ballot(unsigned mask, bool vote, std::string_view operation, Where where) {
  return reduce(mask, vote ? 1U << lane() : 0U, [](unsigned a, unsigned b) { return a | b; }, operation, where);
}

template <class T>
concept Word = std::is_same_v<T, int> || std::is_same_v<T, unsigned>;

/// A GPU's integers wrap.
template <Word T>
T wrapping_add(T a, T b) {
  return static_cast<T>(static_cast<unsigned>(a) + static_cast<unsigned>(b));
}

}  // namespace kjit::emulator

#define KJIT_WHERE kjit::emulator::Where where = kjit::emulator::Where::current()

template <class A, class B, class T = std::common_type_t<A, B, int>>
T min(A a, B b) {
  if constexpr (std::is_floating_point_v<T>) return static_cast<T>(fmin(a, b));
  return static_cast<T>(b) < static_cast<T>(a) ? static_cast<T>(b) : static_cast<T>(a);
}

template <class A, class B, class T = std::common_type_t<A, B, int>>
T max(A a, B b) {
  if constexpr (std::is_floating_point_v<T>) return static_cast<T>(fmax(a, b));
  return static_cast<T>(a) < static_cast<T>(b) ? static_cast<T>(b) : static_cast<T>(a);
}

inline int __popc(unsigned word) { return std::popcount(word); }
inline unsigned __umulhi(unsigned a, unsigned b) { return static_cast<unsigned>(std::uint64_t{a} * b >> 32U); }
inline int __clz(unsigned word) { return std::countl_zero(word); }

inline unsigned __float_as_uint(float value) { return std::bit_cast<unsigned>(value); }
inline float __uint_as_float(unsigned bits) { return std::bit_cast<float>(bits); }

// The build turns contraction off, so each of these rounds once.
inline float __fadd_rn(float a, float b) { return a + b; }
inline float __fmul_rn(float a, float b) { return a * b; }
inline float __fdiv_rn(float a, float b) { return a / b; }
inline float __fmaf_rn(float a, float b, float c) { return fmaf(a, b, c); }
/// NaN gives 0.
inline float __saturatef(float value) { return value > 0.0F ? fminf(value, 1.0F) : 0.0F; }
/// As on a GPU, a huge divisor gives 0. A GPU's other results may differ by two units in the last place.
inline float __fdividef(float a, float b) { return fabsf(b) > 0x1p126F ? a * copysignf(0.0F, b) : a / b; }
/// A GPU's may differ by two units in the last place. C23 has a function of this name.
#define rsqrtf(value) static_cast<float>(1.0 / sqrt(static_cast<double>(value)))

inline void __syncthreads(KJIT_WHERE) { kjit::emulator::meet_block(false, where); }
inline int __syncthreads_count(int vote, KJIT_WHERE) { return kjit::emulator::meet_block(vote != 0, where); }
inline int __syncthreads_or(int vote, KJIT_WHERE) { return __syncthreads_count(vote, where) != 0; }
inline int __syncthreads_and(int vote, KJIT_WHERE) { return __syncthreads_count(vote == 0, where) == 0; }
inline void __syncwarp(unsigned mask = ~0U, KJIT_WHERE) { kjit::emulator::meet_warp(mask, 0, __func__, where); }

template <class T>
T __shfl_sync(unsigned mask, T value, unsigned source, unsigned width = 32, KJIT_WHERE) {
  return kjit::emulator::shuffle(mask, value, kjit::emulator::lane() / width * width + source % width, true, __func__,
                                 where);
}

template <class T>
T __shfl_up_sync(unsigned mask, T value, unsigned delta, unsigned width = 32, KJIT_WHERE) {
  const unsigned lane = kjit::emulator::lane();
  return kjit::emulator::shuffle(mask, value, lane - delta, delta <= lane % width, __func__, where);
}

template <class T>
T __shfl_down_sync(unsigned mask, T value, unsigned delta, unsigned width = 32, KJIT_WHERE) {
  const unsigned lane = kjit::emulator::lane();
  return kjit::emulator::shuffle(mask, value, lane + delta, lane % width + delta < width, __func__, where);
}

/// A lane may read an earlier group of `width` lanes, but not a later one.
template <class T>
T __shfl_xor_sync(unsigned mask, T value, unsigned flip, unsigned width = 32, KJIT_WHERE) {
  const unsigned lane = kjit::emulator::lane();
  return kjit::emulator::shuffle(mask, value, lane ^ flip, (lane ^ flip) / width <= lane / width, __func__, where);
}

inline unsigned __ballot_sync(unsigned mask, int vote, KJIT_WHERE) {
  return kjit::emulator::ballot(mask, vote != 0, __func__, where);
}
inline int __any_sync(unsigned mask, int vote, KJIT_WHERE) {
  return kjit::emulator::ballot(mask, vote != 0, __func__, where) != 0;
}
inline int __all_sync(unsigned mask, int vote, KJIT_WHERE) {
  return kjit::emulator::ballot(mask, vote == 0, __func__, where) == 0;
}

template <kjit::emulator::Word T>
T __reduce_add_sync(unsigned mask, T value, KJIT_WHERE) {
  return kjit::emulator::reduce(mask, value, kjit::emulator::wrapping_add<T>, __func__, where);
}
template <kjit::emulator::Word T>
T __reduce_min_sync(unsigned mask, T value, KJIT_WHERE) {
  return kjit::emulator::reduce(mask, value, min<T, T>, __func__, where);
}
template <kjit::emulator::Word T>
T __reduce_max_sync(unsigned mask, T value, KJIT_WHERE) {
  return kjit::emulator::reduce(mask, value, max<T, T>, __func__, where);
}

// A thread runs until it waits, so plain updates are atomic.

template <kjit::emulator::Word T>
T atomicAdd(T* word, std::type_identity_t<T> value) {
  return std::exchange(*word, kjit::emulator::wrapping_add(*word, value));
}
template <kjit::emulator::Word T>
T atomicMin(T* word, std::type_identity_t<T> value) {
  return std::exchange(*word, min(*word, value));
}
template <std::integral T>
T atomicMax(T* word, std::type_identity_t<T> value) {
  return std::exchange(*word, *word > value ? *word : value);
}
template <kjit::emulator::Word T>
T atomicOr(T* word, std::type_identity_t<T> value) {
  return std::exchange(*word, *word | value);
}

// NOLINTEND(*-reserved-identifier, readability-identifier-naming)
