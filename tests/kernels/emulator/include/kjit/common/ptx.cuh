#pragma once

// The host's version of kernels/common/ptx.cuh, which documents each function. KJIT_HAS_FP8_CONVERSION is left
// undefined, so the kernels' own software rounding runs.

#include <algorithm>
#include <cmath>
#include <cstring>
#include <kjit/common/bytes.cuh>

#include "kernels/emulator/builtins.hpp"

namespace kjit {

// Whether the build uses PDL is known from the launch.
inline void pdl_wait() { emulator::wait_for_predecessor(); }
inline void pdl_trigger() {}

template <int kSize>
Bytes<kSize> load_global(const void* address) {
  emulator::check_global_access(address, kSize);
  return *static_cast<const Bytes<kSize>*>(address);
}

template <int kSize>
void store_global(void* address, const Bytes<kSize>& value) {
  emulator::check_global_access(address, kSize);
  *static_cast<Bytes<kSize>*>(address) = value;
}

inline Bytes<16> load_streaming(const void* address) { return load_global<16>(address); }
inline u32 load_with_line(const void* address) { return load_global<4>(address).words[0]; }
inline void prefetch_l2(const void* /*address*/) {}

template <class T>
T* computed_now(T* address) {
  return address;
}

inline void device_assert_failed(const char* op, const char* expected) { emulator::trip_assert(op, expected); }

template <class T>
T& dynamic_shared() {
  return *static_cast<T*>(emulator::shared_memory());
}

inline u32 shared_address(const void* shared) {
  return static_cast<u32>(static_cast<const char*>(shared) - &dynamic_shared<char>());
}
inline u32& shared_word(u32 address) { return *reinterpret_cast<u32*>(&dynamic_shared<char>() + address); }
inline void shared_increment(u32 address) { ++shared_word(address); }
inline void shared_store(u32 address, u32 value) { shared_word(address) = value; }
inline void copy_word_async(u32 shared, const void* global) { shared_word(shared) = load_global<4>(global).words[0]; }
inline void await_async_copies() {}

inline u32 warp_running_sum(u32 value, KJIT_WHERE) {
  for (u32 distance = 1; distance < kWarpSize; distance *= 2) {
    const u32 earlier = __shfl_up_sync(kAllLanes, value, distance, kWarpSize, where);
    if (threadIdx.x % kWarpSize >= distance) value += earlier;
  }
  return value;
}

inline float fast_reciprocal(float value) {
  const auto flushed = [](float x) { return std::fpclassify(x) == FP_SUBNORMAL ? std::copysign(0.0F, x) : x; };
  return flushed(1.0F / flushed(value));
}

inline float fast_exp2(float value) { return value < -126.0F ? 0.0F : std::exp2(value); }
inline float fast_divide(float dividend, float divisor) { return dividend / divisor; }
inline float fast_tanh(float value) { return std::tanh(value); }

inline u32 cluster_rank() { return emulator::block_rank(); }
inline u32 cluster_size() { return emulator::cluster_blocks(); }
inline void cluster_arrive() { emulator::arrive_in_cluster(); }
inline void cluster_arrive_shared() { cluster_arrive(); }
inline void cluster_arrive_relaxed() { cluster_arrive(); }
inline void cluster_wait(KJIT_WHERE) { emulator::wait_for_cluster(where); }

inline void cluster_sync(KJIT_WHERE) {
  cluster_arrive();
  cluster_wait(where);
}

template <class T>
T* cluster_map(T* own_shared, u32 rank) {
  return static_cast<T*>(emulator::shared_memory_of(own_shared, rank));
}

inline void cluster_post(u64* shared, u64 value) { *shared = value; }
inline u64 cluster_poll(const u64* shared) {
  emulator::yield_to_cluster();
  return *shared;
}

namespace emulator {

struct Mailbox {
  static Mailbox& in(u64& word) { return reinterpret_cast<Mailbox&>(word); }

  void add(int bytes) {
    awaited += bytes;
    if (!is_expecting || awaited != 0) return;
    is_expecting = false;
    ++round;
  }

  int awaited = 0;
  u16 round = 0;
  bool is_expecting = false;
};

}  // namespace emulator

inline void open_mailbox(u64& mailbox) { emulator::Mailbox::in(mailbox) = {}; }

inline void expect_mail(u64& mailbox, u32 bytes) {
  emulator::Mailbox::in(mailbox).is_expecting = true;
  emulator::Mailbox::in(mailbox).add(static_cast<int>(bytes));
}

inline void await_mail(u64& mailbox, u32 round) {
  while (emulator::Mailbox::in(mailbox).round % 2 == round % 2) emulator::yield_to_cluster();
}

template <int kSize>
void send_mail(u32 rank, void* place, const Bytes<kSize>& value, u64& mailbox) {
  *cluster_map(static_cast<Bytes<kSize>*>(place), rank) = value;
  emulator::Mailbox::in(*cluster_map(&mailbox, rank)).add(-kSize);
}

namespace emulator {

/// To a 16-bit IEEE format. A GPU gives one NaN for all.
template <int kMantissaBits, int kBias>
u32 round_to_half(float value) {
  if (std::isnan(value)) return 0x7FFF;
  constexpr u32 kInfinity = (2 * kBias + 1) << kMantissaBits;
  const u32 sign = std::signbit(value) ? 0x8000 : 0;
  if (std::isinf(value)) return sign | kInfinity;
  const int exponent = std::max(std::ilogb(value), 1 - kBias);
  const auto steps = static_cast<u32>(std::rint(std::ldexp(std::fabs(value), kMantissaBits - exponent)));
  return sign | std::min((static_cast<u32>(exponent + kBias - 1) << kMantissaBits) + steps, kInfinity);
}

}  // namespace emulator

inline float fp16_to_float(u16 bits) {
  const int exponent = bits >> 10 & 0x1F;
  const int mantissa = bits & 0x3FF;
  float magnitude = std::ldexp(static_cast<float>(exponent == 0 ? 2 * mantissa : 0x400 + mantissa), exponent - 25);
  if (exponent == 0x1F) magnitude = mantissa == 0 ? INFINITY : NAN;
  return (bits & 0x8000) != 0 ? -magnitude : magnitude;
}

inline u32 bf16_pair_at_least(u32 pair, u32 bars) {
  const auto half = [&](u32 shift) {
    return __uint_as_float(pair >> shift << 16) >= __uint_as_float(bars >> shift << 16) ? 0xFFFFU << shift : 0;
  };
  return half(0) | half(16);
}

inline u32 pack_fp16(float low, float high) {
  return emulator::round_to_half<10, 15>(low) | emulator::round_to_half<10, 15>(high) << 16;
}

inline u32 pack_bf16(float low, float high) {
  return emulator::round_to_half<7, 127>(low) | emulator::round_to_half<7, 127>(high) << 16;
}

}  // namespace kjit
