#pragma once

// All of kjit's inline PTX. The CPU tests replace this one file to run the kernels' own source.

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

// Thread-block clusters. Before sm_90, and in a launch without them, a block is a cluster of one.
#if __CUDA_ARCH__ >= 900
__device__ inline u32 cluster_rank() {
  u32 rank;
  asm("mov.u32 %0, %%cluster_ctarank;" : "=r"(rank));
  return rank;
}

__device__ inline u32 cluster_size() {
  u32 size;
  asm("mov.u32 %0, %%cluster_nctarank;" : "=r"(size));
  return size;
}

/// The two halves of a barrier for every thread of the cluster that hasn't exited. It orders their memory accesses too.
__device__ inline void cluster_arrive() { asm volatile("barrier.cluster.arrive;" ::: "memory"); }

/// Orders only what a block writes to its own shared memory before what others read of it. That saves the full fence,
/// which waits for all traffic to global memory.
__device__ inline void cluster_arrive_shared() {
#if __CUDACC_VER_MAJOR__ * 100 + __CUDACC_VER_MINOR__ >= 1208
  asm volatile("fence.release.sync_restrict::shared::cta.cluster; barrier.cluster.arrive.relaxed;" ::: "memory");
#else
  cluster_arrive();
#endif
}

/// Orders nothing.
__device__ inline void cluster_arrive_relaxed() { asm volatile("barrier.cluster.arrive.relaxed;" ::: "memory"); }

__device__ inline void cluster_wait() { asm volatile("barrier.cluster.wait;" ::: "memory"); }

/// The same place in another block's shared memory. That block must have started, and must not have exited.
template <class T>
__device__ inline T* cluster_map(T* own_shared, u32 rank) {
  T* mapped;
  asm("mapa.u64 %0, %1, %2;" : "=l"(mapped) : "l"(own_shared), "r"(rank));
  return mapped;
}

/// A word that one block of a cluster writes while another watches it. They order nothing else.
__device__ inline void cluster_post(u64* shared, u64 value) {
  asm volatile("st.relaxed.cluster.u64 [%0], %1;" ::"l"(shared), "l"(value) : "memory");
}
__device__ inline u64 cluster_poll(const u64* shared) {
  u64 value;
  asm volatile("ld.relaxed.cluster.shared.u64 %0, [%1];" : "=l"(value) : "r"(shared_address(shared)) : "memory");
  return value;
}

/// A mailbox is a word of shared memory that counts the bytes which the cluster's blocks have sent to its block. It is
/// used in rounds. In each, one thread says how many bytes to expect, before or after they come, and any may await
/// them. A cluster barrier must separate opening it from the first send.
__device__ inline void open_mailbox(u64& mailbox) {
  asm volatile("mbarrier.init.shared.b64 [%0], 1; fence.mbarrier_init.release.cluster;" ::"r"(shared_address(&mailbox))
               : "memory");
}

__device__ inline void expect_mail(u64& mailbox, u32 bytes) {
  asm volatile("mbarrier.arrive.expect_tx.shared.b64 _, [%0], %1;" ::"r"(shared_address(&mailbox)), "r"(bytes)
               : "memory");
}

/// Rounds count from 0. The wait's scope is only the block: mail lands in its own shared memory, with no cache in
/// between, and the cluster's scope would add nothing but the emptying of L1.
__device__ inline void await_mail(u64& mailbox, u32 round) {
  u32 is_complete = 0;
  while (is_complete == 0) {
    asm volatile("{ .reg .pred done; mbarrier.try_wait.parity.shared.b64 done, [%1], %2; selp.u32 %0, 1, 0, done; }"
                 : "=r"(is_complete)
                 : "r"(shared_address(&mailbox)), "r"(round % 2)
                 : "memory");
  }
}

/// Stores 8 or 16 bytes in block `rank`, which must await them. The place and the mailbox are given as this block's
/// own.
template <int kSize>
__device__ inline void send_mail(u32 rank, void* place, const Bytes<kSize>& value, u64& mailbox) {
  const auto there = [rank](const void* own) {
    u32 address;
    asm("mapa.shared::cluster.u32 %0, %1, %2;" : "=r"(address) : "r"(shared_address(own)), "r"(rank));
    return address;
  };
  const auto& w = value.words;
  if constexpr (kSize == 16) {
    asm volatile("st.async.shared::cluster.mbarrier::complete_tx::bytes.v4.b32 [%0], {%1, %2, %3, %4}, [%5];" ::"r"(
                     there(place)),
                 "r"(w[0]), "r"(w[1]), "r"(w[2]), "r"(w[3]), "r"(there(&mailbox))
                 : "memory");
  } else {
    asm volatile(
        "st.async.shared::cluster.mbarrier::complete_tx::bytes.v2.b32 [%0], {%1, %2}, [%3];" ::"r"(there(place)),
        "r"(w[0]), "r"(w[1]), "r"(there(&mailbox))
        : "memory");
  }
}
#else
// A cluster of one sends no mail.
__device__ inline void open_mailbox(u64&) {}
__device__ inline void expect_mail(u64&, u32) {}
__device__ inline void await_mail(u64&, u32) {}
template <int kSize>
__device__ inline void send_mail(u32, void*, const Bytes<kSize>&, u64&) {}

__device__ inline void cluster_post(u64* shared, u64 value) { *shared = value; }
__device__ inline u64 cluster_poll(const u64* shared) { return *shared; }
__device__ inline u32 cluster_rank() { return 0; }
__device__ inline u32 cluster_size() { return 1; }
__device__ inline void cluster_arrive() {}
__device__ inline void cluster_arrive_shared() {}
__device__ inline void cluster_arrive_relaxed() {}
__device__ inline void cluster_wait() { __syncthreads(); }

template <class T>
__device__ inline T* cluster_map(T* own_shared, u32) {
  return own_shared;
}
#endif

__device__ inline void cluster_sync() {
  cluster_arrive();
  cluster_wait();
}

/// Stops the kernel as a failed `assert` does: the message is printed, and the host sees CUDA_ERROR_ASSERT.
__device__ inline void device_assert_failed(const char* op, const char* expected) {
  __assertfail(expected, "kjit", 0, op, 1);
}

/// To about one last place, with subnormals taken as zero.
__device__ inline float fast_reciprocal(float value) {
  float result;
  asm("rcp.approx.ftz.f32 %0, %1;" : "=f"(result) : "f"(value));
  return result;
}

/// To about two last places, with subnormals taken as zero.
__device__ inline float fast_exp2(float value) {
  float result;
  asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(result) : "f"(value));
  return result;
}

/// To two last places, over the whole range.
__device__ inline float fast_divide(float dividend, float divisor) {
  float result;
  asm("div.full.f32 %0, %1, %2;" : "=f"(result) : "f"(dividend), "f"(divisor));
  return result;
}

/// To about 11 bits.
__device__ inline float fast_tanh(float value) {
  float result;
  asm("tanh.approx.f32 %0, %1;" : "=f"(result) : "f"(value));
  return result;
}

// Conversions round to nearest, ties to even. Of a packed pair, `low` is at the lower address.

__device__ inline float fp16_to_float(u16 bits) {
  float value;
  asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
  return value;
}

__device__ inline u32 pack_fp16(float low, float high) {
  u32 pair;
  asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
  return pair;
}

__device__ inline u32 pack_bf16(float low, float high) {
  u32 pair;
  asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
  return pair;
}

/// All ones in each half where `pair` is at least `bars`.
__device__ inline u32 bf16_pair_at_least(u32 pair, u32 bars) {
#if __CUDA_ARCH__ >= 900
  u32 halves;
  asm("set.ge.u32.bf16x2 %0, %1, %2;" : "=r"(halves) : "r"(pair), "r"(bars));
  return halves;
#else
  return (__uint_as_float(pair << 16) >= __uint_as_float(bars << 16) ? 0xFFFFU : 0) |
         (__uint_as_float(pair & 0xFFFF0000) >= __uint_as_float(bars & 0xFFFF0000) ? 0xFFFF0000U : 0);
#endif
}

// NVRTC 12.0 has these only for sm_90.
#if __CUDA_ARCH__ >= 900 || (__CUDA_ARCH__ == 890 && __CUDACC_VER_MAJOR__ * 100 + __CUDACC_VER_MINOR__ >= 1201)
#define KJIT_HAS_FP8_CONVERSION

/// These saturate to the largest finite value.
__device__ inline u16 pack_fp8_e4m3(float low, float high) {
  u16 pair;
  asm("cvt.rn.satfinite.e4m3x2.f32 %0, %1, %2;" : "=h"(pair) : "f"(high), "f"(low));
  return pair;
}

__device__ inline u16 pack_fp8_e5m2(float low, float high) {
  u16 pair;
  asm("cvt.rn.satfinite.e5m2x2.f32 %0, %1, %2;" : "=h"(pair) : "f"(high), "f"(low));
  return pair;
}
#endif

}  // namespace kjit
