#pragma once

// The host's version of kernels/common/ptx.cuh, which documents each function.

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

}  // namespace kjit
