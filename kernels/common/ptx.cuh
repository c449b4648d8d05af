#pragma once

// PDL, memory accesses and asserts. All inline PTX is in the ptx*.cuh files, which the CPU tests replace to run the
// kernels' own source.

#include <kjit/common/bytes.cuh>

namespace kjit {

// Programmatic dependent launch. Both do nothing in a build whose `pdl` parameter is off.

/// Returns once the previous kernel in the stream has finished and its writes are visible. No global memory may be
/// touched before it. The compiler moves `__restrict__` and `__ldg` loads above it regardless, so use neither.
__device__ inline void pdl_wait() {
#ifdef KJIT_USE_PDL
  asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}

/// Lets the next kernel start, up to its own `pdl_wait`.
__device__ inline void pdl_trigger() {
#ifdef KJIT_USE_PDL
  asm volatile("griddepcontrol.launch_dependents;");
#endif
}

/// A load from global memory that is issued where it is written. ptxas sinks a plain one, even a volatile asm, into the
/// branch that uses it, behind whatever loads that branch waits for. It leaves a relaxed one alone, and at block scope
/// that is cached just the same.
template <int kSize>
__device__ inline Bytes<kSize> load_global(const void* address) {
  Bytes<kSize> value;
  auto& w = value.words;
  if constexpr (kSize == 16) {
    asm volatile("ld.relaxed.cta.global.v4.b32 {%0, %1, %2, %3}, [%4];"
                 : "=r"(w[0]), "=r"(w[1]), "=r"(w[2]), "=r"(w[3])
                 : "l"(address)
                 : "memory");
  } else if constexpr (kSize == 8) {
    asm volatile("ld.relaxed.cta.global.v2.b32 {%0, %1}, [%2];" : "=r"(w[0]), "=r"(w[1]) : "l"(address) : "memory");
  } else if constexpr (kSize == 4) {
    asm volatile("ld.relaxed.cta.global.b32 %0, [%1];" : "=r"(w[0]) : "l"(address) : "memory");
  } else if constexpr (kSize == 2) {
    asm volatile("ld.relaxed.cta.global.b16 %0, [%1];" : "=h"(w[0]) : "l"(address) : "memory");
  } else {
    u16 byte;
    asm volatile("ld.relaxed.cta.global.u8 %0, [%1];" : "=h"(byte) : "l"(address) : "memory");
    w[0] = static_cast<u8>(byte);
  }
  return value;
}

/// The same for data that is read once. It takes no room in L1, which leaves more for loads in flight.
__device__ inline Bytes<16> load_streaming(const void* address) {
  Bytes<16> value;
  auto& w = value.words;
  asm volatile("ld.relaxed.cta.global.L1::no_allocate.v4.b32 {%0, %1, %2, %3}, [%4];"
               : "=r"(w[0]), "=r"(w[1]), "=r"(w[2]), "=r"(w[3])
               : "l"(address)
               : "memory");
  return value;
}

/// One word, and its whole 128-byte line into L2, for little more than the DRAM access costs anyway.
__device__ inline u32 load_with_line(const void* address) {
  u32 word;
  asm volatile("ld.relaxed.cta.global.L2::128B.b32 %0, [%1];" : "=r"(word) : "l"(address) : "memory");
  return word;
}

template <int kSize>
__device__ inline void store_global(void* address, const Bytes<kSize>& value) {
  const auto& w = value.words;
  if constexpr (kSize == 16) {
    asm volatile("st.global.v4.b32 [%0], {%1, %2, %3, %4};" ::"l"(address), "r"(w[0]), "r"(w[1]), "r"(w[2]), "r"(w[3])
                 : "memory");
  } else if constexpr (kSize == 8) {
    asm volatile("st.global.v2.b32 [%0], {%1, %2};" ::"l"(address), "r"(w[0]), "r"(w[1]) : "memory");
  } else {
    *static_cast<Bytes<kSize>*>(address) = value;
  }
}

/// A hint that returns nothing and never faults. It alone may come before `pdl_wait`: every write reaches L2, so a line
/// that is brought there early can't be stale later. Where the input isn't in L2, that hides DRAM behind the previous
/// kernel. Hints pass L1, and those for one line queue at about 1 ns a warp, so few warps should name a shared line.
__device__ inline void prefetch_l2(const void* address) { asm volatile("prefetch.global.L2 [%0];" ::"l"(address)); }

/// The same global address, worked out here. The compiler would otherwise do that at each use, after the loads that it
/// waits for.
template <class T>
__device__ inline T* computed_now(T* address) {
  asm volatile("" : "+l"(address));
  __builtin_assume(__isGlobal(address));
  return address;
}

/// The sum over this lane and those before it. Every lane of the warp must call it.
__device__ inline u32 warp_running_sum(u32 value) {
#pragma unroll
  for (u32 distance = 1; distance < kWarpSize; distance *= 2) {
    asm volatile(
        "{ .reg .b32 earlier; .reg .pred exists;\n"
        "  shfl.sync.up.b32 earlier|exists, %0, %1, 0, -1;\n"
        "  @exists add.u32 %0, %0, earlier; }"
        : "+r"(value)
        : "r"(distance));
  }
  return value;
}

/// Shared memory by 32-bit address, for inner loops, where pointers would cost 64-bit arithmetic.
__device__ inline u32 shared_address(const void* shared) { return static_cast<u32>(__cvta_generic_to_shared(shared)); }

__device__ inline void shared_increment(u32 address) {
  asm volatile("red.shared.add.u32 [%0], 1;" ::"r"(address) : "memory");
}

__device__ inline void shared_store(u32 address, u32 value) {
  asm volatile("st.shared.u32 [%0], %1;" ::"r"(address), "r"(value) : "memory");
}

/// Starts a copy from global memory that takes no register. The thread sees it after `await_async_copies`.
__device__ inline void copy_word_async(u32 shared, const void* global) {
  asm volatile("cp.async.ca.shared.global [%0], [%1], 4;" ::"r"(shared), "l"(global) : "memory");
}
__device__ inline void await_async_copies() { asm volatile("cp.async.wait_all;" ::: "memory"); }

/// The block's dynamic shared memory. Every lane of the warp must call it. The shuffle hides where the address came
/// from, or ptxas would work it out again at each use, from a special register that is slow to read.
template <class T>
__device__ inline T& dynamic_shared() {
  extern __shared__ Bytes<16> kjit_dynamic_shared[];
  return *static_cast<T*>(__cvta_shared_to_generic(__shfl_sync(kAllLanes, shared_address(kjit_dynamic_shared), 0)));
}

/// Stops the kernel as a failed `assert` does: the message is printed, and the host sees CUDA_ERROR_ASSERT.
__device__ inline void device_assert_failed(const char* op, const char* expected) {
  __assertfail(expected, "kjit", 0, op, 1);
}

}  // namespace kjit
